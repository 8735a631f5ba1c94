"""A pool or a mean between DequantizeLinear and QuantizeLinear stays in integers.

x -> DequantizeLinear -> ReduceMean [-> Reshape] -> QuantizeLinear -> y
x -> QuantizedReduceMean [-> Reshape] -> y

Transposes around it are absorbed. Among quantised convolutions, which onnxruntime runs channels
last, it is offered between two new Transposes that cancel onnxruntime's own:

x -> Transpose -> QuantizedChannelsLastGlobalAveragePool -> Transpose -> y
"""

from collections.abc import Iterator

import onnx_ir as ir

from poolsmith.dialects.onnx import GLOBAL_POOLS, POOLS
from poolsmith.operators import layout_attributes
from poolsmith.rewrite.codes import Requantization, parameters_of, requantization_of
from poolsmith.rewrite.layouts import (
    channels_last_source,
    from_channels_last,
    has_quantized_convolutions,
    permuted,
    to_channels_first,
    to_channels_last,
    transposed,
)
from poolsmith.rewrite.matching import is_over_planes, operands, permutation, producer
from poolsmith.rewrite.patches import Operand, Patch, native
from poolsmith.rewrite.reasons import Reason, require
from poolsmith.rewrite.rule import Proposal, Rule, every
from poolsmith.rewrite.spelling import native_attributes, with_dims_of
from poolsmith.rewrite.subjects import Subject
from poolsmith.specs import ReduceSpec


def _propose(subject: Subject) -> Iterator[Proposal]:
    facts, op = subject.facts, subject.node.op_type
    reals_last = channels_last_source(subject.x)
    dequantize = producer(reals_last or subject.x, "DequantizeLinear")
    quantize = requantization_of(facts, subject.y)
    if dequantize is None or quantize is None:
        return
    require(subject.indices is None, Reason.INDICES)
    parameters = (*parameters_of(facts, dequantize), *parameters_of(facts, quantize.node))
    codes = operands(dequantize)[0]
    codes_last = codes if reals_last else channels_last_source(codes)

    rank = facts.rank(subject.x)
    among_convolutions = rank == 4 and facts.once(has_quantized_convolutions)
    if rank and (codes_last or among_convolutions) and _is_a_pool(subject):
        x = codes_last or transposed(codes, to_channels_last(rank))
        yield Proposal(_channels_last(subject, quantize, (x, *parameters), rank))
    if reals_last is None:
        pool = native(f"Quantized{op}", codes, *parameters, **native_attributes(subject))
        yield Proposal(quantize.patch(pool.giving(_code_type(quantize), facts.shape(subject.y))))


def _is_a_pool(subject: Subject) -> bool:
    return subject.node.op_type != "ReduceMean" or is_over_planes(subject.spec)


def _channels_last(
    subject: Subject, quantize: Requantization, inputs: tuple[Operand, ...], rank: int
) -> Patch:
    facts, spec, op = subject.facts, subject.spec, subject.node.op_type
    assert spec is not None
    op, attributes = (
        ("GlobalAveragePool", {}) if op == "ReduceMean" else (op, native_attributes(subject))
    )
    pool = native(f"QuantizedChannelsLast{op}", *inputs, **attributes, **layout_attributes(rank))
    y = quantize.node.outputs[0]
    keeps_rank = len(spec.output_shape) == rank
    if keeps_rank and quantize.view is None:
        return from_channels_last(facts, y, pool, rank)
    if keeps_rank and permutation(quantize.view) == to_channels_last(rank):
        return {y: pool}
    shape = spec.output_shape + (1,) * (rank - len(spec.output_shape))
    pool = pool.giving(_code_type(quantize), permuted(shape, to_channels_last(rank)))
    codes = transposed(pool, to_channels_first(rank))
    return quantize.patch(
        with_dims_of(facts, spec, codes) if isinstance(spec, ReduceSpec) else codes
    )


def _code_type(quantize: Requantization) -> ir.DataType | None:
    return quantize.node.outputs[0].dtype


RULE = Rule(
    "quantized",
    every(*POOLS, *GLOBAL_POOLS, "ReduceMean", after=["DequantizeLinear", "Transpose"]),
    _propose,
)
