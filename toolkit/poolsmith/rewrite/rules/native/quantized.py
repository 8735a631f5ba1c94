"""A pool or a mean between DequantizeLinear and QuantizeLinear stays in integers.

x -> DequantizeLinear -> ReduceMean [-> Reshape] -> QuantizeLinear -> y
x -> QuantizedReduceMean [-> Reshape] -> y

Transposes around it are absorbed. Among quantised convolutions, which onnxruntime runs channels
last, it is offered between two new Transposes that cancel onnxruntime's own:

x -> Transpose -> QuantizedChannelsLastGlobalAveragePool -> Transpose -> y
"""

from collections.abc import Iterator

import onnx_ir as ir

from poolsmith.graph.traversal import operands, producer
from poolsmith.operators import layout_attributes
from poolsmith.rewrite.patches import Operand, Patch, native
from poolsmith.rewrite.patterns.anchors import Anchor
from poolsmith.rewrite.patterns.layouts import (
    channels_last_source,
    from_channels_last,
    has_quantized_convolutions,
    permuted,
    to_channels_first,
    to_channels_last,
    transposed,
)
from poolsmith.rewrite.patterns.matchers import is_over_planes, permutation
from poolsmith.rewrite.patterns.quantization import Requantization, parameters_of, requantization_of
from poolsmith.rewrite.patterns.spelling import native_attributes, with_dims_of
from poolsmith.rewrite.reasons import Reason, require
from poolsmith.rewrite.rule import Proposal, Rule, every
from poolsmith.specs import ReduceSpec
from poolsmith.specs.onnx import GLOBAL_POOLS, POOLS


def _propose(anchor: Anchor) -> Iterator[Proposal]:
    analysis, op = anchor.analysis, anchor.node.op_type
    reals_last = channels_last_source(anchor.x)
    dequantize = producer(reals_last or anchor.x, "DequantizeLinear")
    quantize = requantization_of(analysis, anchor.y)
    if dequantize is None or quantize is None:
        return
    require(anchor.indices is None, Reason.INDICES)
    parameters = (*parameters_of(analysis, dequantize), *parameters_of(analysis, quantize.node))
    codes = operands(dequantize)[0]
    codes_last = codes if reals_last else channels_last_source(codes)

    rank = analysis.rank(anchor.x)
    among_convolutions = rank == 4 and analysis.once(has_quantized_convolutions)
    if rank and (codes_last or among_convolutions) and _is_a_pool(anchor):
        x = codes_last or transposed(codes, to_channels_last(rank))
        yield Proposal(_channels_last(anchor, quantize, (x, *parameters), rank))
    if reals_last is None:
        pool = native(f"Quantized{op}", codes, *parameters, **native_attributes(anchor))
        yield Proposal(quantize.patch(pool.giving(_code_type(quantize), analysis.shape(anchor.y))))


def _is_a_pool(anchor: Anchor) -> bool:
    return anchor.node.op_type != "ReduceMean" or is_over_planes(anchor.spec)


def _channels_last(
    anchor: Anchor, quantize: Requantization, inputs: tuple[Operand, ...], rank: int
) -> Patch:
    analysis, spec, op = anchor.analysis, anchor.spec, anchor.node.op_type
    assert spec is not None
    op, attributes = (
        ("GlobalAveragePool", {}) if op == "ReduceMean" else (op, native_attributes(anchor))
    )
    pool = native(f"QuantizedChannelsLast{op}", *inputs, **attributes, **layout_attributes(rank))
    y = quantize.node.outputs[0]
    keeps_rank = len(spec.output_shape) == rank
    if keeps_rank and quantize.view is None:
        return from_channels_last(analysis, y, pool, rank)
    if keeps_rank and permutation(quantize.view) == to_channels_last(rank):
        return {y: pool}
    shape = spec.output_shape + (1,) * (rank - len(spec.output_shape))
    pool = pool.giving(_code_type(quantize), permuted(shape, to_channels_last(rank)))
    codes = transposed(pool, to_channels_first(rank))
    return quantize.patch(
        with_dims_of(analysis, spec, codes) if isinstance(spec, ReduceSpec) else codes
    )


def _code_type(quantize: Requantization) -> ir.DataType | None:
    return quantize.node.outputs[0].dtype


RULE = Rule(
    "quantized",
    every(*POOLS, *GLOBAL_POOLS, "ReduceMean", after=["DequantizeLinear", "Transpose"]),
    _propose,
)
