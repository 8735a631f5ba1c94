"""Inputs for a model: the user's own, or seeded ones that follow how the graph uses them."""

from poolsmith.verifier.inputs.declared import MAX_INPUT_BYTES, Feeds
from poolsmith.verifier.inputs.samples import (
    InputOptions,
    Sample,
    Skipped,
    accepted_samples,
    typical_feeds,
)
from poolsmith.verifier.inputs.supplied import InputSource

__all__ = [
    "MAX_INPUT_BYTES",
    "Feeds",
    "InputOptions",
    "InputSource",
    "Sample",
    "Skipped",
    "accepted_samples",
    "typical_feeds",
]
