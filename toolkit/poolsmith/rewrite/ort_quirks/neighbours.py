"""Elementwise nodes that cost onnxruntime nothing, because it folds them into a neighbour."""

import onnx_ir as ir

from poolsmith.graph.traversal import op_of, operands, other_operand, producer
from poolsmith.rewrite.analysis.graph_analysis import GraphAnalysis
from poolsmith.rewrite.analysis.proofs import scalar

_CONVOLUTIONS = ("Conv", "com.microsoft.FusedConv")
_ACTIVATIONS = ("Clip", "HardSigmoid", "HardSwish", "LeakyRelu", "Relu", "Sigmoid", "Tanh")
# fmt: off
_STAY_BLOCKED = frozenset({
    "Add", "AveragePool", "BatchNormalization", "Concat", "GlobalAveragePool", "GlobalMaxPool",
    "HardSigmoid", "MaxPool", "Mul", "Relu", "Resize", "Sigmoid", "Sum", "Tanh",
})
# fmt: on


def absorbed_by_runtime(analysis: GraphAnalysis) -> set[ir.Node]:
    absorbed = _sizes_and_constants(analysis)
    for node in analysis.nodes_of([*_CONVOLUTIONS, "Gemm", "MatMul", "MatMulInteger"]):
        absorbed.update(_epilogue(analysis, node))
    absorbed.update(
        node for node in analysis.nodes_of(["Mul", "Div"]) if _scales_a_product(analysis, node)
    )
    for quantize in analysis.nodes_of(["QuantizeLinear"]):
        if (source := operands(quantize)[0].producer()) and _runs_on_codes(source):
            absorbed.add(source)
    return absorbed | _in_blocked_layout(analysis, absorbed)


def _sizes_and_constants(analysis: GraphAnalysis) -> set[ir.Node]:
    """Arithmetic on a few numbers, which is folded away wherever the sizes are fixed."""
    found: set[ir.Node] = set()
    for node in analysis.nodes:
        known = (v in analysis.constants or v.producer() in found for v in operands(node))
        is_small = node.op_type not in ("ConstantOfShape", "Expand", "Range") and all(known)
        if is_small or op_of(node) in ("Shape", "Size") or node.outputs[0] in analysis.constants:
            found.add(node)
    return found


def _epilogue(analysis: GraphAnalysis, product: ir.Node) -> list[ir.Node]:
    """What is folded into a product's weights, or applied as its result is stored."""
    tail = [product]

    def take(*ops: str, with_constant: bool = False) -> bool:
        y = tail[-1].outputs[0]
        node = analysis.sole_user(y, *ops)
        if node is None or (with_constant and other_operand(node, y) not in analysis.constants):
            return False
        tail.append(node)
        return True

    if product.op_type == "MatMulInteger":
        if take("Cast") and take("Mul"):
            scales = producer(other_operand(tail[-1], tail[-2].outputs[0]), "Mul")
            take("Add", with_constant=True)
            tail += [scales] if scales else []
    elif op_of(product) in _CONVOLUTIONS:
        while take("Add", "BatchNormalization", "Mul", with_constant=True):
            pass
        take(*_ACTIVATIONS)
    elif product.op_type == "Gemm" or (analysis.rank(product.outputs[0]) == 2 and take("Add")):
        take(*_ACTIVATIONS)
    return tail


def _scales_a_product(analysis: GraphAnalysis, node: ir.Node) -> bool:
    x, factor = operands(node)
    if node.op_type == "Mul" and scalar(analysis, x) is not None:
        x, factor = factor, x
    if scalar(analysis, factor) is None:
        return False
    if producer(x, "MatMul") and analysis.use_count(x) == 1:
        return True
    # After another Mul, it is the half that ends a spelled-out Gelu.
    return bool(analysis.sole_user(node.outputs[0], "MatMul")) and not producer(x, "Mul")


def _runs_on_codes(node: ir.Node) -> bool:
    """Of a node before a QuantizeLinear."""
    dequantized = (producer(value, "DequantizeLinear") for value in operands(node))
    return node.op_type in ("Clip", "Relu") or any(dequantized)


def _in_blocked_layout(analysis: GraphAnalysis, absorbed: set[ir.Node]) -> set[ir.Node]:
    """Between 2-D convolutions. A node of ours would need a reorder on either side."""
    blocked = {
        node
        for node in analysis.nodes_of(_CONVOLUTIONS)
        if analysis.rank(operands(node)[1]) == 4 and node.outputs[0].dtype is ir.DataType.FLOAT
    }
    for node in analysis.nodes if blocked else ():
        op = op_of(node)
        data = operands(node)[:1] if op in ("BatchNormalization", "Resize") else operands(node)
        is_square = op == "Mul" and data[0] is data[1]
        if node in absorbed and op != "Shape":
            stays = any(value.producer() in blocked for value in data)
        else:
            stays = op in _STAY_BLOCKED and all(value.producer() in blocked for value in data)
        if stays and not is_square:
            blocked.add(node)
    return blocked
