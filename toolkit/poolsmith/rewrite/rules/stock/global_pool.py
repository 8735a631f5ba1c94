"""A mean or a maximum over whole planes becomes a stock global pool.

x -> ReduceMean(spatial axes) -> y             x -> GlobalAveragePool [-> Squeeze] -> y
x -> AveragePool(the whole plane) -> y         x -> GlobalAveragePool -> y

onnxruntime keeps a global pool in the layout of the convolutions around it, and runs it on 8-bit
codes if a QuantizeLinear follows at once. So one that follows a Reshape is moved ahead of it.
"""

from collections.abc import Iterator

import onnx_ir as ir

from poolsmith.graph.traversal import operands, producer
from poolsmith.rewrite.analysis.proofs import is_positive
from poolsmith.rewrite.ort_quirks.pool_fusions import is_requantized
from poolsmith.rewrite.patches import Operand, stock
from poolsmith.rewrite.patterns.anchors import Anchor
from poolsmith.rewrite.patterns.matchers import is_over_planes
from poolsmith.rewrite.patterns.quantization import parameters_of, requantization_of
from poolsmith.rewrite.patterns.spelling import with_dims_of
from poolsmith.rewrite.reasons import Reason, require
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

    require(
        all(is_positive(analysis, size) for size in (analysis.shape(anchor.x) or ())[1:]),
        Reason.MAY_BE_EMPTY,
    )
    pool = stock(_GLOBAL[anchor.node.op_type], anchor.x)
    quantize = requantization_of(analysis, anchor.y)
    if dequantize := producer(anchor.x, "DequantizeLinear"):
        # onnxruntime's quantised pool refuses a vector of one.
        is_scalar = all(analysis.rank(value) == 0 for value in operands(dequantize)[1:])
        require(is_scalar or not is_requantized(analysis, anchor.y), Reason.NOT_PER_TENSOR)
    if quantize and dequantize:
        codes = stock("QuantizeLinear", pool, *parameters_of(analysis, quantize.node))
        yield Proposal(quantize.patch(reshaped(codes)), by_default=False)
    else:
        yield Proposal({anchor.y: reshaped(pool)}, by_default=False)


def _covers_planes(anchor: Anchor) -> bool:
    spec = anchor.spec
    if isinstance(spec, PoolSpec):
        windows = zip(spec.windows, spec.spatial_shape, strict=True)
        return all(w.kernel == w.extent == size and w.pads == (0, 0) for w, size in windows)
    # Stock global pools refuse more than three spatial axes.
    return spec is not None and is_over_planes(spec) and len(spec.input_shape) <= 5


RULE = Rule("global_pool", every(*_GLOBAL), _propose)
