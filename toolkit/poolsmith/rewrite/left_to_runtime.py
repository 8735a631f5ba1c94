"""Nodes that onnxruntime's optimiser removes by itself, unless a custom operator hides them."""

import onnx_ir as ir

from poolsmith.rewrite.facts import Facts
from poolsmith.rewrite.matching import operands, other_operand, producer, scalar
from poolsmith.rewrite.reasons import Reason
from poolsmith.rewrite.subjects import SPEC_OPS, Subject, subject_of
from poolsmith.specs import ReduceSpec

_LAYER_NORMALIZATION_OPSET = 17


def left_to_runtime(subject: Subject) -> Reason | None:
    if subject.node.op_type not in SPEC_OPS:
        return None
    picked = producer(subject.x, "Gather", "Slice")
    if subject.x in subject.facts.constants or producer(
        operands(picked or subject.node)[0], "Shape"
    ):
        return Reason.FOLDED_BY_RUNTIME
    return Reason.FUSED_BY_RUNTIME if subject.node in subject.facts.once(_fused_means) else None


def _fused_means(facts: Facts) -> set[ir.Node]:
    """The means of each layer or RMS normalisation that is spelled as onnxruntime expects.

    [x - ReduceMean(x)] -> Pow -> ReduceMean -> Add -> Sqrt -> Div -> Mul [-> Add]
    """
    fused = set()
    for variance in facts.nodes_of(["ReduceMean"]):
        square = producer(variance.inputs[0], "Pow")
        if not square or scalar(facts, square.inputs[1]) != 2 or not _is_trailing(facts, variance):
            continue
        if (scaled := _scaled_output(facts, variance)) is None:
            continue
        x, means = operands(square)[0], [variance]
        centring = producer(_before_cast(x), "Sub")
        mean = producer(centring.inputs[1], "ReduceMean") if centring else None
        if mean and facts.sole_user(scaled, "Add"):
            x, means = operands(mean)[0], [mean, variance]
        # Before that opset, a Transpose is pushed through the pattern first, which spoils it.
        if facts.opset >= _LAYER_NORMALIZATION_OPSET or not _moves_last_axis(x):
            fused.update(means)
    return fused


def _is_trailing(facts: Facts, mean: ir.Node) -> bool:
    subject = subject_of(facts, mean)
    if not isinstance(spec := subject.spec, ReduceSpec):
        return subject.attributes.get("axes") == [-1]
    rank = len(spec.input_shape)
    return spec.axes == tuple(range(rank - len(spec.axes), rank))


def _scaled_output(facts: Facts, variance: ir.Node) -> ir.Value | None:
    value = variance.outputs[0]
    for op in ("Add", "Sqrt", "Div", "Cast", "Mul"):
        if node := facts.sole_user(value, op):
            previous, value = value, node.outputs[0]
        elif op != "Cast":
            return None
    assert node is not None
    scale, axes = other_operand(node, previous), subject_of(facts, variance).attributes.get("axes")
    return value if scale in facts.constants and facts.rank(scale) == len(axes or ()) else None


def _before_cast(value: ir.Value) -> ir.Value:
    cast = producer(value, "Cast")
    return operands(cast)[0] if cast else value


def _moves_last_axis(value: ir.Value) -> bool:
    transpose = producer(value, "Transpose")
    perm = transpose.attributes.get_ints("perm", ()) if transpose else ()
    return bool(perm) and perm[-1] != len(perm) - 1
