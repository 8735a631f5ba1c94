"""A mean or a maximum over whole planes becomes a stock global pool.

x -> ReduceMean(spatial axes) -> y             x -> GlobalAveragePool [-> Squeeze] -> y
x -> AveragePool(the whole plane) -> y         x -> GlobalAveragePool -> y

onnxruntime keeps a global pool in the layout of the convolutions around it, and runs it on 8-bit
codes if a QuantizeLinear follows at once. So one that follows a Reshape is moved ahead of it.
"""

from collections.abc import Iterator

import onnx_ir as ir

from poolsmith.rewrite.codes import parameters_of, requantization_of
from poolsmith.rewrite.matching import is_over_planes, producer
from poolsmith.rewrite.patches import Operand, stock
from poolsmith.rewrite.rule import Proposal, Rule, every
from poolsmith.rewrite.spelling import with_dims_of
from poolsmith.rewrite.subjects import Subject
from poolsmith.specs import PoolSpec, ReduceSpec

_GLOBAL = {
    "ReduceMean": "GlobalAveragePool",
    "ReduceMax": "GlobalMaxPool",
    "AveragePool": "GlobalAveragePool",
    "MaxPool": "GlobalMaxPool",
}


def _propose(subject: Subject) -> Iterator[Proposal]:
    facts, spec = subject.facts, subject.spec
    if subject.dtype != ir.DataType.FLOAT or subject.indices or not _covers_planes(subject):
        return

    def reshaped(pooled: Operand) -> Operand:
        return with_dims_of(facts, spec, pooled) if isinstance(spec, ReduceSpec) else pooled

    pool = stock(_GLOBAL[subject.node.op_type], subject.x)
    quantize = requantization_of(facts, subject.y)
    if quantize and producer(subject.x, "DequantizeLinear"):
        codes = stock("QuantizeLinear", pool, *parameters_of(facts, quantize.node))
        yield Proposal(quantize.patch(reshaped(codes)), by_default=False)
    else:
        yield Proposal({subject.y: reshaped(pool)}, by_default=False)


def _covers_planes(subject: Subject) -> bool:
    spec = subject.spec
    if isinstance(spec, PoolSpec):
        windows = zip(spec.windows, spec.spatial_shape, strict=True)
        return all(w.kernel == w.extent == size and w.pads == (0, 0) for w, size in windows)
    # Stock global pools refuse an empty plane, and more than three spatial axes.
    shape = spec.input_shape if spec else ()
    return is_over_planes(spec) and len(shape) <= 5 and 0 not in shape


RULE = Rule("global_pool", every(*_GLOBAL), _propose)
