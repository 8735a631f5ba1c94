"""A normalisation over any adjacent axes, spelled out in some nine nodes, becomes one.

(x - mean) / Sqrt(variance + epsilon) -> y                    x -> Normalize -> y
(x - mean) / Sqrt(variance + epsilon) * scale + bias -> y     x -> AffineNormalize -> y

TensorFlow and Keras multiply by the reciprocal, scale that first, and may fold the mean into the
bias. Transposes there and back are absorbed into the axes.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import onnx_ir as ir

from poolsmith.graph.traversal import operands, other_operand, producer
from poolsmith.rewrite.analysis.graph_analysis import GraphAnalysis
from poolsmith.rewrite.analysis.proofs import same_shape, scalar
from poolsmith.rewrite.patches import Call, native, real
from poolsmith.rewrite.patterns.anchors import Anchor
from poolsmith.rewrite.patterns.layouts import permuted, transposed
from poolsmith.rewrite.patterns.matchers import (
    either_order,
    inverse,
    permutation,
    transposed_users,
    with_scalar,
)
from poolsmith.rewrite.patterns.variance import MEANS, Variance, variance_at
from poolsmith.rewrite.reasons import Reason, require
from poolsmith.rewrite.rule import Proposal, Rule, every
from poolsmith.specs import Array, ReduceSpec


@dataclass(frozen=True)
class _Normalized:
    """`y` is the normalised x, times `scale`, plus `bias`. Both have the rank of x."""

    y: ir.Value
    scale: Array | None = None
    bias: Array | None = None


def _propose(anchor: Anchor) -> Iterator[Proposal]:
    analysis, variance = anchor.analysis, variance_at(anchor)
    if variance is None or (lined_up := _with_axes_kept(analysis, variance)) is None:
        return
    steadied = _with_epsilon(analysis, lined_up)
    found = steadied and _divided(analysis, variance, steadied[0])
    if not steadied or not found:
        return
    found, epsilon = _with_scale_and_bias(analysis, variance.spec, found), steadied[1]
    require(not _is_widened(analysis, variance.spec, found), Reason.BROADCAST)

    transpose = producer(variance.x, "Transpose")
    if transpose and (perm := permutation(transpose)):
        back = inverse(perm)
        axes = sorted(perm[axis] for axis in variance.spec.axes)
        if _are_adjacent(axes) and (users := transposed_users(analysis, found.y, back)):
            call = _call(operands(transpose)[0], axes, epsilon, found, back)
            call = call.giving(anchor.dtype, permuted(variance.spec.input_shape, back))
            yield Proposal({found.y: transposed(call, perm)} | dict.fromkeys(users, call))
    axes, unmoved = list(variance.spec.axes), list(range(len(variance.spec.input_shape)))
    require(_are_adjacent(axes), Reason.SCATTERED_AXES)
    yield Proposal({found.y: _call(variance.x, axes, epsilon, found, unmoved)})


def _is_widened(analysis: GraphAnalysis, spec: ReduceSpec, found: _Normalized) -> bool:
    """onnxruntime fuses the body with a scale and a bias after it, whatever their shapes."""
    if found.scale is not None or spec.axes[-1] < len(spec.input_shape) - 1:
        return False
    ranks = (
        analysis.rank(other_operand(node, found.y)) if node.op_type == "Mul" else None
        for node in analysis.users(found.y, "Cast", "Mul")
    )
    return any(rank in (None, len(spec.axes)) for rank in ranks)


def _call(
    x: ir.Value, axes: list[int], epsilon: float, found: _Normalized, perm: list[int]
) -> Call:
    if found.scale is None:
        return native("Normalize", x, real(epsilon), axes=axes)
    bias = np.zeros_like(found.scale) if found.bias is None else found.bias
    # Without leading axes of one, as onnxruntime's own fusion wants them if the body runs.
    moved = (array.transpose(perm) for array in (found.scale, bias))
    affine = (array.reshape(array.shape[axes[0] :]).copy() for array in moved)
    return native("AffineNormalize", x, real(epsilon), *affine, axes=axes)


def _with_axes_kept(analysis: GraphAnalysis, variance: Variance) -> ir.Value | None:
    """PyTorch's `var(keepdim=True)` drops the axes and puts them back."""
    if variance.spec.keepdims:
        return variance.value
    kept, values = replace(variance.spec, keepdims=True).output_shape, [variance.value]
    for ops in (("Reshape", "Unsqueeze"), ("Expand",)):
        views = (node.outputs[0] for node in analysis.users(values[-1], *ops))
        values += [view for view in views if same_shape(analysis.shape(view), kept)][:1]
    return values[-1] if values[1:] else None


def _with_epsilon(analysis: GraphAnalysis, variance: ir.Value) -> tuple[ir.Value, float] | None:
    """A variance is never negative, so a clamp at zero on the way changes nothing."""
    clamp = analysis.sole_user(variance, "Max", "Relu")
    if clamp and (
        clamp.op_type == "Relu" or with_scalar(analysis, clamp.outputs[0], "Max") == (variance, 0)
    ):
        variance = clamp.outputs[0]
    for node in analysis.users(variance, "Add"):
        if term := with_scalar(analysis, node.outputs[0], "Add"):
            return node.outputs[0], term[1]
    return None


def _divided(analysis: GraphAnalysis, variance: Variance, steadied: ir.Value) -> _Normalized | None:
    reciprocals = [
        node.outputs[0]
        for node in analysis.users(steadied, "Pow")
        if with_scalar(analysis, node.outputs[0], "Pow") == (steadied, -0.5)
    ]
    for root in analysis.users(steadied, "Sqrt", "Pow"):
        deviation = root.outputs[0]
        if root.op_type == "Pow" and with_scalar(analysis, deviation, "Pow") != (steadied, 0.5):
            continue
        for node in analysis.users(deviation, "Div", "Reciprocal"):
            numerator = operands(node)[0]
            if variance.is_deviation(analysis, numerator):
                return _Normalized(node.outputs[0])
            if node.op_type == "Reciprocal" or scalar(analysis, numerator, beside=deviation) == 1:
                reciprocals.append(node.outputs[0])
    return next(filter(None, (_multiplied(analysis, variance, r) for r in reciprocals)), None)


def _multiplied(
    analysis: GraphAnalysis, variance: Variance, factor: ir.Value
) -> _Normalized | None:
    factor, scale = _applied(analysis, variance.spec, factor, "Mul")
    for node in analysis.users(factor, "Mul"):
        other, product = other_operand(node, factor), node.outputs[0]
        if variance.is_deviation(analysis, other):
            return _Normalized(product, scale)
        total = analysis.sole_user(product, "Add") if other is variance.x else None
        # x * factor + (bias - mean * factor)
        shift = producer(other_operand(total, product), "Sub") if total else None
        if total is None or shift is None or scale is None:
            continue
        bias = _along_axes(analysis, variance.spec, operands(shift)[0])
        terms = either_order(producer(shift.inputs[1], "Mul"))
        if bias is not None and any(
            a is factor and variance.is_mean(analysis, b) for a, b in terms
        ):
            return _Normalized(total.outputs[0], scale, bias)
    return None


def _with_scale_and_bias(
    analysis: GraphAnalysis, spec: ReduceSpec, found: _Normalized
) -> _Normalized:
    if found.scale is None:
        found = _Normalized(*_applied(analysis, spec, found.y, "Mul"))
    if found.scale is None or found.bias is not None:
        return found
    y, bias = _applied(analysis, spec, found.y, "Add")
    return replace(found, y=y, bias=bias)


def _applied(
    analysis: GraphAnalysis, spec: ReduceSpec, value: ir.Value, op: str
) -> tuple[ir.Value, Array | None]:
    """The result and the constant, if all that reads `value` is `op` with a suitable constant."""
    node = analysis.sole_user(value, op)
    constant = _along_axes(analysis, spec, other_operand(node, value)) if node else None
    return (value, None) if node is None or constant is None else (node.outputs[0], constant)


def _along_axes(analysis: GraphAnalysis, spec: ReduceSpec, value: ir.Value) -> Array | None:
    """A constant with one element for each position along the normalised axes."""
    array = analysis.constant(value)
    if array is None:
        return None
    shape = (1,) * (len(spec.input_shape) - array.ndim) + array.shape
    wanted = tuple(size if axis in spec.axes else 1 for axis, size in enumerate(spec.input_shape))
    return array.reshape(shape) if shape == wanted else None


def _are_adjacent(axes: list[int]) -> bool:
    return axes[-1] - axes[0] == len(axes) - 1


RULE = Rule("normalize", every(*MEANS, after=["Mul", "Pow"]), _propose)
