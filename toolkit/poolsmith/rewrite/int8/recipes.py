"""The choices that make one int8 copy, and the samples that it may be fitted to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import Literal

import onnx_ir as ir

from poolsmith.runtime.inputs import Feeds, InputOptions
from poolsmith.runtime.inputs.supplied import read_feeds

Samples = Sequence[Callable[[], Feeds]]
Weights = Literal["int8", "uint8"]
Ranges = Literal["minmax", "percentile"]

_MOST_TUNING_SAMPLES = 64


@dataclass(frozen=True)
class Int8Recipe:
    """Matrix products are quantised dynamically, and convolutions with calibrated QDQ nodes."""

    weights: Weights = "int8"
    """Without VNNI, x86 adds pairs of uint8 x int8 products in 16 bits. So that they cannot
    saturate, int8 weights get 7 bits. uint8 ones have all 8, but slower kernels on some CPUs."""
    per_channel: bool = True
    ranges: Ranges = "minmax"
    """How the tensors around convolutions are calibrated."""
    float_layers: tuple[str, ...] = ()

    def __str__(self) -> str:
        weights = "7-bit" if self.weights == "int8" else "unsigned 8-bit"
        ranges = ", percentile ranges" if self.ranges == "percentile" else ""
        return f"{weights} per {'channel' if self.per_channel else 'tensor'}{ranges}"


def split_samples(model: ir.Model, options: InputOptions) -> tuple[Samples, Samples]:
    """Those to calibrate and choose with, and a third or more that are held out."""
    stored = Random(0).sample(options.sources, len(options.sources))
    samples = [partial(read_feeds, each, model, options.state) for each in stored]
    count = min(max(1, 2 * len(samples) // 3), _MOST_TUNING_SAMPLES)
    return samples[:count], samples[count:]
