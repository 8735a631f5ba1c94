"""Pools whose windows stock onnxruntime places or counts differently from the ONNX text.

They are left alone: a deployed model's results must not change because it was optimised. A size
that is known only at run time is taken to be any. old_versions.py has what later versions mended.
"""

from dataclasses import replace
from math import ceil

from poolsmith.rewrite.reasons import Reason
from poolsmith.specs import Dim, PoolKind, PoolSpec, Window
from poolsmith.specs.onnx import Attributes

DEVIATIONS = frozenset(
    {
        Reason.SAME_WITH_DILATION,
        Reason.VALID_WITH_CEIL,
        Reason.NEGATIVE_SAME_PADDING,
        Reason.KERNEL_BEYOND_INPUT,
        Reason.EMPTY_WINDOW,
        Reason.OVERHANG_COUNTED,
    }
)
_MAX_TRIED_SIZE = 256


def deviation_of(spec: PoolSpec, attributes: Attributes, *, quantized: bool) -> Reason | None:
    auto_pad = attributes.get("auto_pad", "")
    # With nothing to divide by zero or to compare, a window of padding is plainly 0.
    needs_data = spec.kind is not PoolKind.LP and not spec.count_include_pad
    for window, size in zip(spec.windows, spec.spatial_shape, strict=True):
        if auto_pad.startswith("SAME") and window.extent > window.kernel:
            return Reason.SAME_WITH_DILATION
        if auto_pad.startswith("SAME") and _same_can_be_negative(window, size):
            return Reason.NEGATIVE_SAME_PADDING
        if auto_pad == "VALID" and attributes.get("ceil_mode") and _can_round_up(window, size):
            return Reason.VALID_WITH_CEIL
        if isinstance(size, int) and size + sum(window.explicit_pads(size)) < window.extent:
            return Reason.KERNEL_BEYOND_INPUT
        if needs_data and _can_be_empty(window, size):
            return Reason.EMPTY_WINDOW
    return Reason.OVERHANG_COUNTED if quantized and divisor_meets_overhang(spec) else None


def divisor_meets_overhang(spec: PoolSpec) -> bool:
    """Whether an average that counts its pads can have a window that reaches beyond them."""
    windows = zip(spec.windows, spec.spatial_shape, strict=True)
    return spec.count_include_pad and any(w.ceil_mode and _can_round_up(w, n) for w, n in windows)


def divisor_meets_short_input(spec: PoolSpec) -> bool:
    """Whether an average that counts its pads can have a window that is longer than they reach.

    onnxruntime divides that by the whole kernel, but from opset 19 on by the padded input.
    """
    return spec.count_include_pad and any(
        not isinstance(size, int)
        and not isinstance(window.pads, str)
        and not window.ceil_mode
        and window.stride > 1
        and sum(window.pads) + 1 < window.extent
        for window, size in zip(spec.windows, spec.spatial_shape, strict=True)
    )


def pads_reach_kernel(spec: PoolSpec) -> bool:
    """onnxruntime refuses to load such a pool."""
    return any(not isinstance(w.pads, str) and max(w.pads) >= w.kernel for w in spec.windows)


def _same_can_be_negative(window: Window, size: Dim) -> bool:
    return window.same_total(size) < 0 if isinstance(size, int) else window.extent < window.stride


def _can_round_up(window: Window, size: Dim) -> bool:
    if not isinstance(size, int):
        return window.stride > 1
    up, down = (replace(window, ceil_mode=ceil_mode).count(size) for ceil_mode in (True, False))
    return up > down


def _can_be_empty(window: Window, size: Dim) -> bool:
    if not isinstance(size, int):
        if isinstance(window.pads, str):
            return False
        # Only an input that is shorter than the dilation can be stepped over.
        short = range(1, min(window.dilation, _MAX_TRIED_SIZE))
        is_wide = max(window.pads) >= window.extent or window.dilation > _MAX_TRIED_SIZE
        return is_wide or any(_can_be_empty(window.as_run(n), n) for n in short)
    before = window.explicit_pads(size)[0]
    starts = range(-before, window.count(size) * window.stride - before, window.stride)
    if not starts or before >= window.extent or starts[-1] >= size:
        return bool(starts)
    # Taps can step over a short input. Where they land repeats within `size + 1` windows.
    return size < window.dilation and any(s % window.dilation >= size for s in starts[: size + 1])


def is_miscounted_on_loading(spec: PoolSpec, opset: int) -> bool:
    """Before opset 22, shape inference counts a last window that the pool then drops."""

    def slack(window: Window, size: int) -> int:
        return size + sum(window.explicit_pads(size)) - window.extent

    return opset < 22 and any(
        window.ceil_mode
        and isinstance(size, int)
        and window.count(size) <= ceil(slack(window, size) / window.stride)
        for window, size in zip(spec.windows, spec.spatial_shape, strict=True)
    )
