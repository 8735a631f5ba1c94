"""A Pad becomes the pool's own padding, where that gives exactly the same result.

x -> Pad -> AveragePool -> y        x -> AveragePool(pads) -> y
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from poolsmith.graph.traversal import producer
from poolsmith.rewrite.analysis.graph_analysis import GraphAnalysis
from poolsmith.rewrite.ort_quirks.old_versions import SECOND_AVERAGE_OPSET, old_deviations
from poolsmith.rewrite.ort_quirks.pool_fusions import follows_constant_pad, is_dequantized
from poolsmith.rewrite.ort_quirks.window_deviations import (
    deviation_of,
    divisor_meets_short_input,
    pads_reach_kernel,
)
from poolsmith.rewrite.patches import native, stock
from poolsmith.rewrite.patterns.anchors import Anchor
from poolsmith.rewrite.patterns.padding import Padding, padding_of
from poolsmith.rewrite.patterns.spelling import short_input_divisor
from poolsmith.rewrite.reasons import Reason, require
from poolsmith.rewrite.rule import Proposal, Rule, every
from poolsmith.specs import PoolKind, PoolSpec, Window
from poolsmith.specs.onnx import POOLS, pool_attributes


def _propose(anchor: Anchor) -> Iterator[Proposal]:
    pad, spec = producer(anchor.x, "Pad"), anchor.spec
    if pad is None or not isinstance(spec, PoolSpec):
        return
    padding = padding_of(anchor.analysis, pad, len(spec.input_shape))
    require(anchor.indices is None, Reason.INDICES)
    require(
        not np.any(padding.amounts[:2]) and np.min(padding.amounts) >= 0, Reason.PAD_NOT_SPATIAL
    )
    require(_is_neutral(padding, spec), Reason.PAD_VALUE)
    if spec.kind is PoolKind.AVERAGE and not spec.count_include_pad:
        require(all(window.pads == (0, 0) for window in spec.windows), Reason.PAD_DIVISOR)

    folded = replace(
        spec,
        input_shape=anchor.analysis.shape(padding.x) or (None,) * len(spec.input_shape),
        windows=tuple(map(_widened, spec.windows, padding.amounts[2:])),
        count_include_pad=spec.kind is PoolKind.AVERAGE,
    )
    require(not pads_reach_kernel(folded), Reason.PAD_TOO_WIDE)
    require(_has_same_windows(spec, folded), Reason.PAD_MOVES_WINDOWS)
    _require_same_in_onnxruntime(anchor.analysis, padding, spec, folded)
    op, attributes = anchor.node.op_type, pool_attributes(folded)
    divisor = short_input_divisor(anchor.analysis, folded)
    yield Proposal({anchor.y: native(op, padding.x, **attributes, **divisor)})
    yield Proposal({anchor.y: stock(op, padding.x, **attributes)})


def _require_same_in_onnxruntime(
    analysis: GraphAnalysis, padding: Padding, spec: PoolSpec, folded: PoolSpec
) -> None:
    require(not old_deviations(folded, analysis.opset), Reason.OLD_VERSIONS)
    may_be_quantized = spec.kind is PoolKind.AVERAGE and is_dequantized(padding.x)
    require(not may_be_quantized and not follows_constant_pad(padding.x), Reason.INVITES_FUSION)
    if not spec.count_include_pad and analysis.opset < SECOND_AVERAGE_OPSET:
        require(not divisor_meets_short_input(folded), Reason.SHORT_INPUT)


def _is_neutral(padding: Padding, spec: PoolSpec) -> bool:
    if spec.kind is not PoolKind.MAX:
        return padding.mode == "constant" and padding.value == 0
    if padding.mode == "edge":  # A window that holds a copy of the edge holds the edge too.
        return all(window.dilation == 1 for window in spec.windows)
    dtype = padding.x.dtype
    lowest = dtype.min if dtype is not None and dtype.is_integer() else -np.inf
    floor = 0 if producer(padding.x, "Relu") else lowest
    return padding.mode == "constant" and padding.value <= float(floor)


def _widened(window: Window, amounts: tuple[int, int]) -> Window:
    require(not isinstance(window.pads, str), Reason.PAD_MOVES_WINDOWS)
    before, after = window.explicit_pads(0)
    # Capped, so that an absurd amount is refused as too wide rather than as invalid.
    pads = min(before + amounts[0], window.kernel), min(after + amounts[1], window.kernel)
    return replace(window, pads=pads)


def _has_same_windows(spec: PoolSpec, folded: PoolSpec) -> bool:
    """ceil_mode drops a last window that starts in the pool's own padding, but not in a Pad's."""
    for old, new, padded_size, size in zip(
        spec.windows, folded.windows, spec.spatial_shape, folded.spatial_shape, strict=True
    ):
        if not old.ceil_mode:
            continue
        if not isinstance(size, int) or old.output_size(padded_size) != new.count(size):
            return False
    return deviation_of(folded, {}, quantized=False) is None


RULE = Rule("fold_pad", every(*POOLS, after=["Pad"]), _propose)
