"""A 1-D pool becomes a stock 2-D pool of one row, which onnxruntime has vector code for.

x -> MaxPool(k) -> y        x -> Unsqueeze -> MaxPool(1 x k) -> Squeeze -> y
"""

from collections.abc import Iterator
from dataclasses import replace

import onnx_ir as ir

from poolsmith.dialects.onnx import pool_attributes
from poolsmith.rewrite.patches import stock
from poolsmith.rewrite.rule import Proposal, Rule, every
from poolsmith.rewrite.spelling import over_axes
from poolsmith.rewrite.subjects import Subject
from poolsmith.specs import PoolSpec, Window


def _propose(subject: Subject) -> Iterator[Proposal]:
    facts, spec = subject.facts, subject.spec
    if not isinstance(spec, PoolSpec) or len(spec.windows) != 1:
        return
    if subject.indices or subject.dtype != ir.DataType.FLOAT:
        return
    batch, channels, length = spec.input_shape
    row = replace(
        spec, input_shape=(batch, channels, 1, length), windows=(Window(1), *spec.windows)
    )
    x = over_axes(facts, "Unsqueeze", subject.x, [2])
    pool = stock(subject.node.op_type, x, **pool_attributes(row))
    yield Proposal({subject.y: over_axes(facts, "Squeeze", pool, [2])}, by_default=False)


RULE = Rule("one_row", every("AveragePool", "MaxPool"), _propose)
