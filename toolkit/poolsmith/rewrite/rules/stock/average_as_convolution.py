"""A way around onnxruntime's slow AveragePool of opset 19 and later, in stock operators.

x -> AveragePool(11x11) -> y        x -> depthwise Conv(11x1) -> depthwise Conv(1x11) -> y

A convolution has one divisor for every window, so the pool must too.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from poolsmith.rewrite.analysis.proofs import kernel_fits
from poolsmith.rewrite.ort_quirks.old_versions import SECOND_AVERAGE_OPSET
from poolsmith.rewrite.ort_quirks.pool_fusions import is_dequantized
from poolsmith.rewrite.patches import Operand, stock
from poolsmith.rewrite.patterns.anchors import Anchor
from poolsmith.rewrite.patterns.spelling import one_axis_at_a_time
from poolsmith.rewrite.reasons import Reason, require
from poolsmith.rewrite.rule import Proposal, Rule, every
from poolsmith.specs import PoolKind, PoolSpec
from poolsmith.specs.onnx import pool_attributes

_MAX_WEIGHTS = 1 << 16


def _propose(anchor: Anchor) -> Iterator[Proposal]:
    spec = anchor.spec
    if anchor.analysis.opset < SECOND_AVERAGE_OPSET or anchor.dtype != ir.DataType.FLOAT:
        return
    if not isinstance(spec, PoolSpec) or not _has_one_divisor(spec):
        return
    channels = spec.input_shape[1]
    if not isinstance(channels, int):
        return
    if not 0 < channels * max(window.kernel for window in spec.windows) <= _MAX_WEIGHTS:
        return
    require(kernel_fits(spec), Reason.SHORT_INPUT)
    require(not is_dequantized(anchor.x), Reason.INVITES_FUSION)  # Its weights would be quantised.
    result: Operand = anchor.x
    for step in one_axis_at_a_time(spec):
        geometry = pool_attributes(replace(step, kind=PoolKind.MAX))
        kernel = geometry["kernel_shape"]
        weights = np.full((channels, 1, *kernel), 1 / max(kernel), np.float32)
        result = stock("Conv", result, weights, group=channels, **geometry)
    if result is not anchor.x:
        yield Proposal({anchor.y: result}, by_default=False)


def _has_one_divisor(spec: PoolSpec) -> bool:
    if any(window.ceil_mode or isinstance(window.pads, str) for window in spec.windows):
        return False
    return spec.count_include_pad or all(window.pads == (0, 0) for window in spec.windows)


RULE = Rule("average_as_convolution", every("AveragePool"), _propose)
