"""A mean or a maximum over whole planes becomes a stock global pool.

x -> ReduceMean(spatial axes) -> y             x -> GlobalAveragePool [-> Squeeze] -> y
x -> AveragePool(the whole plane) -> y         x -> GlobalAveragePool -> y

onnxruntime keeps a global pool in the layout of the convolutions around it, and runs it on 8-bit
codes if a QuantizeLinear follows at once. So one that follows a Reshape is moved ahead of it.
"""

from collections.abc import Iterator

import onnx_ir as ir

from poolsmith.graph.traversal import producer
from poolsmith.rewrite.patches import Operand, stock
from poolsmith.rewrite.patterns.anchors import Anchor
from poolsmith.rewrite.patterns.matchers import is_over_planes
from poolsmith.rewrite.patterns.quantization import parameters_of, requantization_of
from poolsmith.rewrite.patterns.spelling import with_dims_of
from poolsmith.rewrite.rule import Proposal, Rule, every
from poolsmith.specs import PoolSpec, ReduceSpec

_GLOBAL = {
    "ReduceMean": "GlobalAveragePool",
    "ReduceMax": "GlobalMaxPool",
    "AveragePool": "GlobalAveragePool",
    "MaxPool": "GlobalMaxPool",
}


def _propose(anchor: Anchor) -> Iterator[Proposal]:
    analysis, spec = anchor.analysis, anchor.spec
    if anchor.dtype != ir.DataType.FLOAT or anchor.indices or not _covers_planes(anchor):
        return

    def reshaped(pooled: Operand) -> Operand:
        return with_dims_of(analysis, spec, pooled) if isinstance(spec, ReduceSpec) else pooled

    pool = stock(_GLOBAL[anchor.node.op_type], anchor.x)
    quantize = requantization_of(analysis, anchor.y)
    if quantize and producer(anchor.x, "DequantizeLinear"):
        codes = stock("QuantizeLinear", pool, *parameters_of(analysis, quantize.node))
        yield Proposal(quantize.patch(reshaped(codes)), by_default=False)
    else:
        yield Proposal({anchor.y: reshaped(pool)}, by_default=False)


def _covers_planes(anchor: Anchor) -> bool:
    spec = anchor.spec
    if isinstance(spec, PoolSpec):
        windows = zip(spec.windows, spec.spatial_shape, strict=True)
        return all(w.kernel == w.extent == size and w.pads == (0, 0) for w, size in windows)
    # Stock global pools refuse an empty plane, and more than three spatial axes.
    shape = spec.input_shape if spec else ()
    return is_over_planes(spec) and len(shape) <= 5 and 0 not in shape


RULE = Rule("global_pool", every(*_GLOBAL), _propose)
