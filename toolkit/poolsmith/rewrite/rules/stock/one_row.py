"""A 1-D pool becomes a stock 2-D pool of one row, which onnxruntime has vector code for.

x -> MaxPool(k) -> y        x -> Unsqueeze -> MaxPool(1 x k) -> Squeeze -> y
"""

from collections.abc import Iterator
from dataclasses import replace

import onnx_ir as ir

from poolsmith.rewrite.analysis.proofs import kernel_fits
from poolsmith.rewrite.patches import stock
from poolsmith.rewrite.patterns.anchors import Anchor
from poolsmith.rewrite.patterns.spelling import over_axes
from poolsmith.rewrite.reasons import Reason, require
from poolsmith.rewrite.rule import Proposal, Rule, every
from poolsmith.specs import PoolSpec, Window
from poolsmith.specs.onnx import pool_attributes


def _propose(anchor: Anchor) -> Iterator[Proposal]:
    analysis, spec = anchor.analysis, anchor.spec
    if not isinstance(spec, PoolSpec) or len(spec.windows) != 1:
        return
    if anchor.indices or anchor.dtype != ir.DataType.FLOAT:
        return
    require(kernel_fits(spec), Reason.SHORT_INPUT)  # The vector code crashes on such an input.
    batch, channels, length = spec.input_shape
    row = replace(
        spec, input_shape=(batch, channels, 1, length), windows=(Window(1), *spec.windows)
    )
    x = over_axes(analysis, "Unsqueeze", anchor.x, [2])
    pool = stock(anchor.node.op_type, x, **pool_attributes(row))
    yield Proposal({anchor.y: over_axes(analysis, "Squeeze", pool, [2])}, by_default=False)


RULE = Rule("one_row", every("AveragePool", "MaxPool"), _propose)
