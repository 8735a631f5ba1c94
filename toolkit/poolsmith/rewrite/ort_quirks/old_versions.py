"""Pools that the current onnxruntime computes as the ONNX text says, but an older one does not.

A file is written once and runs on any version. Our kernels follow the text, so moving such a pool
onto them comes with a warning, and no rule may spell a pool in a way that adds one of these.
Measured on each minor version from 1.20 to 1.29, and on 1.32.
"""

from poolsmith.rewrite.ort_quirks.window_deviations import divisor_meets_overhang
from poolsmith.specs import Dim, PoolSpec, Window

SECOND_AVERAGE_OPSET = 19
"""From here on onnxruntime has another AveragePool, which is slower and has faults of its own."""

LAST_WINDOW_KEPT = "onnxruntime 1.20 keeps a last ceil_mode window that starts beyond the data"
OVERHANG_IN_DIVISOR = "onnxruntime 1.20 to 1.28 count cells beyond the pads in the divisor"
UNEVEN_PADS_MISCOUNTED = "onnxruntime 1.21 to 1.24 miscount uneven pads in the divisor"


def old_deviations(spec: PoolSpec, opset: int) -> tuple[str, ...]:
    is_uneven = any(isinstance(w.pads, str) or w.pads[0] != w.pads[1] for w in spec.windows)
    applies = {
        LAST_WINDOW_KEPT: any(map(_can_drop_a_window, spec.windows, spec.spatial_shape)),
        OVERHANG_IN_DIVISOR: divisor_meets_overhang(spec),
        UNEVEN_PADS_MISCOUNTED: (
            spec.count_include_pad and is_uneven and opset >= SECOND_AVERAGE_OPSET
        ),
    }
    return tuple(deviation for deviation, holds in applies.items() if holds)


def _can_drop_a_window(window: Window, size: Dim) -> bool:
    if not window.ceil_mode or isinstance(window.pads, str):
        return False
    if not isinstance(size, int):
        return window.pads[1] + window.stride > window.extent
    rounded_up = -((window.extent - size - sum(window.pads)) // window.stride) + 1
    return rounded_up > window.count(size)
