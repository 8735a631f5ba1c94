"""Pools that the current onnxruntime computes as the ONNX text says, but an older one does not.

A file is written once and runs on any version. Our kernels follow the text, so such a pool is left
alone, and no rule may spell a pool in a way that adds one of these. Measured on each minor version
from 1.23 to 1.29, and on 1.32.
"""

from poolsmith.rewrite.ort_quirks.window_deviations import divisor_meets_overhang
from poolsmith.specs import PoolSpec

SECOND_AVERAGE_OPSET = 19
"""From here on onnxruntime has another AveragePool, which is slower and has faults of its own."""

OVERHANG_IN_DIVISOR = "onnxruntime 1.23 to 1.28 count cells beyond the pads in the divisor"
PADS_MIXED_UP = "onnxruntime 1.23 and 1.24 count another side's pad in the divisor"


def old_deviations(spec: PoolSpec, opset: int) -> tuple[str, ...]:
    applies = {
        OVERHANG_IN_DIVISOR: divisor_meets_overhang(spec),
        PADS_MIXED_UP: (
            spec.count_include_pad and opset >= SECOND_AVERAGE_OPSET and _ends_differ(spec)
        ),
    }
    return tuple(deviation for deviation, holds in applies.items() if holds)


def _ends_differ(spec: PoolSpec) -> bool:
    """Those versions read the list of pads as if it held a pair for each axis in turn."""
    explicit = [window.pads for window in spec.windows if not isinstance(window.pads, str)]
    if len(explicit) < len(spec.windows):
        return len(spec.windows) > 1
    listed = [pads[side] for side in (0, 1) for pads in explicit]
    return any(
        taken < pads[1] or (taken > pads[1] and window.ceil_mode and window.stride > 1)
        for window, pads, taken in zip(spec.windows, explicit, listed[1::2], strict=True)
    )
