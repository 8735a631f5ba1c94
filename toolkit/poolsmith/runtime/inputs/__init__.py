"""Inputs for a model: the user's own, or seeded ones that follow how the graph uses them."""

from poolsmith.runtime.inputs.declared import MAX_INPUT_BYTES, Feeds
from poolsmith.runtime.inputs.samples import (
    InputOptions,
    Sample,
    Skipped,
    accepted_samples,
    typical_feeds,
)
from poolsmith.runtime.inputs.supplied import InputSource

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
