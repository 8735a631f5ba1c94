"""The mean over the tokens that a mask keeps, as sentence encoders take it.

ReduceSum(x * Expand(mask)) / Clip(ReduceSum(Expand(mask)), least) -> y
MaskedMean(x, mask, least) -> y

The count may also be taken from the mask before it gets its last axis, and need not be clamped.
"""

from collections.abc import Iterator
from math import inf

import onnx_ir as ir

from poolsmith.graph import attributes_of
from poolsmith.graph.traversal import operands, producer
from poolsmith.rewrite.analysis.graph_analysis import GraphAnalysis
from poolsmith.rewrite.analysis.proofs import broadcasts_into, same_shape, scalar
from poolsmith.rewrite.patches import Operand, native, real, stock
from poolsmith.rewrite.patterns.anchors import Anchor, anchor_of
from poolsmith.rewrite.patterns.matchers import before, either_order, with_scalar
from poolsmith.rewrite.reasons import Reason, require
from poolsmith.rewrite.rule import Proposal, Rule, every
from poolsmith.specs import ReduceSpec, Shape

_FLOAT = ir.DataType.FLOAT
_LEAST_OPSET = 8
"""The first whose Max broadcasts, as the stock body needs."""


def _propose(anchor: Anchor) -> Iterator[Proposal]:
    analysis, spec = anchor.analysis, anchor.spec
    quotient = next((n for n in analysis.users(anchor.y, "Div") if n.inputs[0] is anchor.y), None)
    if quotient is None or not isinstance(spec, ReduceSpec) or len(spec.axes) != 1:
        return
    if analysis.opset < _LEAST_OPSET:
        return
    count, least = _unclamped(analysis, operands(quotient)[1])
    for x, weights in either_order(producer(anchor.x, "Mul")):
        mask = _unexpanded(weights)
        if not _counts(analysis, count, mask, spec):
            continue
        (axis,), shape = spec.axes, analysis.shape(x)
        require(same_shape(shape, spec.input_shape), Reason.BROADCAST)
        assert shape is not None
        inputs = x, _fitted(analysis, mask, shape, axis), real(least)
        mean = native("MaskedMean", *inputs, axes=[axis], keepdims=int(spec.keepdims))
        yield Proposal({quotient.outputs[0]: mean})
        return


def _unclamped(analysis: GraphAnalysis, divisor: ir.Value) -> tuple[ir.Value, float]:
    if (clip := producer(divisor, "Clip")) is None:
        return with_scalar(analysis, divisor, "Max") or (divisor, -inf)
    (_, low, high), limits = (*clip.inputs, None, None)[:3], attributes_of(clip)
    least = limits.get("min", -inf) if low is None else scalar(analysis, low)
    most = limits.get("max", inf) if high is None else scalar(analysis, high)
    is_floor = least is not None and most is not None and most > 1e38
    return (operands(clip)[0], least) if least is not None and is_floor else (divisor, -inf)


def _unexpanded(value: ir.Value) -> ir.Value:
    """Looks through Expand, and through a Cast to float32, which the rewrite makes again."""
    while node := producer(value, "Expand", "Cast"):
        if node.op_type == "Cast" and value.dtype != _FLOAT:
            break
        value = operands(node)[0]
    return value


def _counts(analysis: GraphAnalysis, count: ir.Value, mask: ir.Value, spec: ReduceSpec) -> bool:
    """Whether `count` is the sum of `mask` along the axis, lined up with the masked sum."""
    total = producer(before(_unexpanded(count), "Unsqueeze"), "ReduceSum")
    summed = anchor_of(analysis, total) if total else None
    if summed is None or not isinstance(summed.spec, ReduceSpec) or summed.spec.axes != spec.axes:
        return False
    (axis,), shape = spec.axes, analysis.shape(count)
    if shape is None or len(shape) != len(spec.output_shape):
        return False
    counted, lined_up = (
        summed.spec.input_shape[: axis + 1],
        shape[:axis] + spec.input_shape[axis:][:1],
    )
    if not broadcasts_into(shape, spec.output_shape) or not same_shape(counted, lined_up):
        return False
    if _unexpanded(summed.x) is mask:
        return len(summed.spec.input_shape) == len(spec.input_shape)
    is_flat = len(summed.spec.input_shape) == axis + 1 and set(shape[axis:]) == {1}
    return is_flat and _unexpanded(summed.x) is _without_last_axes(analysis, mask, axis)


def _without_last_axes(analysis: GraphAnalysis, mask: ir.Value, axis: int) -> ir.Value | None:
    view = producer(mask, "Unsqueeze", "Reshape")
    flat, shape = operands(view)[0] if view else mask, analysis.shape(mask) or ()
    return _unexpanded(flat) if same_shape(analysis.shape(flat), shape[: axis + 1]) else None


def _fitted(analysis: GraphAnalysis, mask: ir.Value, shape: Shape, axis: int) -> Operand:
    """The kernel does not broadcast: the mask must have x's sizes through the axis."""
    wanted = shape[: axis + 1] + (1,) * (len(shape) - axis - 1)
    require(same_shape(analysis.shape(mask), wanted), Reason.MASK_SHAPE)
    return mask if mask.dtype == _FLOAT else stock("Cast", mask, to=int(_FLOAT))


RULE = Rule("masked_mean", every("ReduceSum", after=["Mul"]), _propose)
