"""Pools on `[batch, spatial..., channels]`, and the Transposes on either side of them."""

import onnx_ir as ir

from poolsmith.graph.traversal import operands, producer
from poolsmith.operators import layout_attributes
from poolsmith.rewrite.analysis.graph_analysis import GraphAnalysis
from poolsmith.rewrite.patches import Call, Operand, Patch, stock
from poolsmith.rewrite.patterns.matchers import permutation, transposed_users
from poolsmith.specs import Shape

_END_A_LAYOUT = ("MatMul", "QLinearMatMul", "Reshape", "Transpose")


def to_channels_first(rank: int) -> list[int]:
    return layout_attributes(rank)["to_channels_first"]


def to_channels_last(rank: int) -> list[int]:
    return layout_attributes(rank)["to_channels_last"]


def channels_last_source(value: ir.Value) -> ir.Value | None:
    """The channels-last value of which `value` is the channels-first Transpose."""
    transpose = producer(value, "Transpose")
    perm = permutation(transpose)
    if transpose is None or perm is None or len(perm) < 3 or perm != to_channels_first(len(perm)):
        return None
    return operands(transpose)[0]


def permuted(shape: Shape | None, perm: list[int]) -> Shape | None:
    return None if shape is None else tuple(shape[axis] for axis in perm)


def transposed(x: Operand, perm: list[int]) -> Operand:
    return x if perm == sorted(perm) else stock("Transpose", x, perm=perm)


def from_channels_last(analysis: GraphAnalysis, y: ir.Value, result: Call, rank: int) -> Patch:
    """Defines `y` by its channels-last form, which each Transpose back then gets for nothing."""
    perm = to_channels_last(rank)
    result = result.giving(y.dtype, permuted(analysis.shape(y), perm))
    users = transposed_users(analysis, y, perm)
    return {y: transposed(result, to_channels_first(rank))} | dict.fromkeys(users, result)


def has_quantized_convolutions(analysis: GraphAnalysis) -> bool:
    """onnxruntime runs those channels last, and adds a Transpose wherever that layout ends."""
    dequantized = (producer(n.inputs[0], "DequantizeLinear") for n in analysis.nodes_of(["Conv"]))
    return bool(analysis.nodes_of(["QLinearConv"])) or any(dequantized)


def in_quantized_layout(analysis: GraphAnalysis) -> set[ir.Value]:
    """The images that follow from such convolutions, and so are likely to be channels last."""
    found: set[ir.Value] = set()
    for node in analysis.nodes if analysis.once(has_quantized_convolutions) else ():
        if node.op_type == "Conv":
            is_last = bool(producer(node.inputs[0], "DequantizeLinear"))
        else:
            keeps = node.op_type not in _END_A_LAYOUT and not found.isdisjoint(node.inputs)
            is_last = keeps or node.op_type == "QLinearConv"
        found.update(y for y in node.outputs if is_last and analysis.rank(y) == 4)
    return found
