"""Where the quantised operators keep their scales and zero points."""

from collections.abc import Iterator, Sequence

import numpy as np
import onnx_ir as ir

from poolsmith.graph.traversal import other_operand, producer
from poolsmith.verifier.model_under_test import ModelUnderTest
from poolsmith.verifier.precision.casts import constant
from poolsmith.verifier.precision.codings import IntegerCoding

INTEGER_PRODUCTS = ("MatMulInteger", "ConvInteger")
"""They give int32 sums, which a Cast and a Mul turn into real numbers."""

_PLAIN_OPS = {
    "ConvInteger": "Conv",
    "DynamicQuantizeLSTM": "LSTM",
    "DynamicQuantizeMatMul": "MatMul",
    "MatMulInteger": "MatMul",
    "MatMulIntegerToFloat": "MatMul",
    "QAttention": "Attention",
    "QEmbedLayerNormalization": "EmbedLayerNormalization",
    "QGemm": "Gemm",
}
# For each coded operand, the positions of its scale and its zero point.
_READS = {
    "DequantizeLinear": {0: (1, 2)},
    "DynamicQuantizeLSTM": {1: (8, 9), 2: (10, 11)},
    "DynamicQuantizeMatMul": {1: (2, 3)},
    "MatMulIntegerToFloat": {0: (2, 4), 1: (3, 5)},
    "QAttention": {0: (3, 6), 1: (4, 7)},
    "QEmbedLayerNormalization": {index: (index + 6, index + 11) for index in range(2, 7)},
    "QGemm": {0: (1, 2), 3: (4, 5)},
}
_BIASES = {"QLinearConv": 8, "QGemm": 6}
_RESULT_SCALES = {"QuantizeLinear": 1, "QLinearConcat": 0, "QLinearWhere": 7, "QGemm": 7}
_BINARY = ("QLinearConv", "QLinearMatMul", "QLinearAdd", "QLinearMul")


def plain_op(node: ir.Node) -> str:
    """The float operator that a quantised one stands for."""
    return _PLAIN_OPS.get(node.op_type, node.op_type.removeprefix("QLinear"))


def is_quantized(node: ir.Node) -> bool:
    return plain_op(node) != node.op_type or node.op_type.lower().endswith("quantizelinear")


def data_operands(node: ir.Node) -> Iterator[tuple[int, ir.Value]]:
    """The node's inputs by position, less its scales and zero points."""
    parameters = {index for pair in _reads(node).values() for index in pair}
    if (scale := _result_scale(node)) is not None:
        parameters |= {scale, scale + 1}
    if node.op_type in INTEGER_PRODUCTS:
        parameters = {2, 3}
    return ((i, v) for i, v in enumerate(node.inputs) if v is not None and i not in parameters)


def written_coding(tested: ModelUnderTest, value: ir.Value) -> IntegerCoding | None:
    """The coding that the value's producer gave it. Nodes such as MaxPool pass one on."""
    source = value
    while (node := source.producer()) and node.inputs and node.inputs[0] is not None:
        if (index := _result_scale(node)) is not None:
            return _coding(tested, node, _input(node, index), _input(node, index + 1), value)
        if is_quantized(node) or node.op_type == "Cast":
            return None
        source = node.inputs[0]
    return _next_coding(tested, value) if source.is_initializer() else None


def read_coding(tested: ModelUnderTest, node: ir.Node, index: int) -> IntegerCoding | None:
    """The coding that the node takes its input to have."""
    value = node.inputs[index]
    assert value is not None
    if positions := _reads(node).get(index):
        return _coding(tested, node, _input(node, positions[0]), _input(node, positions[1]), value)
    if node.op_type in INTEGER_PRODUCTS and index < 2:
        scale = _product_scales(tested, node)[index]
        return _coding(tested, node, scale, _input(node, index + 2), value)
    if index == _BIASES.get(node.op_type):
        data, weights = read_coding(tested, node, 0), read_coding(tested, node, 3)
        if data and weights:
            return IntegerCoding(ir.DataType.INT32, data.scale * weights.scale, np.zeros(()), -1)
    return None if index or is_quantized(node) else _next_coding(tested, node.outputs[0])


def _next_coding(tested: ModelUnderTest, value: ir.Value) -> IntegerCoding | None:
    """Rows that are gathered from a table of codes get their scale only when they are read."""
    if value.dtype not in (ir.DataType.INT8, ir.DataType.UINT8) or not value.uses():
        return None
    return read_coding(tested, *next(iter(value.uses())))


def _reads(node: ir.Node) -> dict[int, tuple[int, int]]:
    if not node.op_type.startswith("QLinear"):
        return _READS.get(node.op_type, {})
    first = {"QLinearConcat": 2, "QLinearWhere": 1}.get(node.op_type, 0)
    return {i: (i + 1, i + 2) for i in range(first, _result_scale(node) or len(node.inputs), 3)}


def _result_scale(node: ir.Node) -> int | None:
    usual = 6 if node.op_type in _BINARY else 3 if node.op_type.startswith("QLinear") else None
    return _RESULT_SCALES.get(node.op_type, usual)


def _product_scales(tested: ModelUnderTest, product: ir.Node) -> Sequence[ir.Value | None]:
    """The two in `Cast(product) * (the input's scale * the weights' scale)`."""
    for cast in product.outputs[0].consumers():
        for rescale in cast.outputs[0].consumers():
            if scales := producer(other_operand(rescale, cast.outputs[0]), "Mul"):
                return sorted(scales.inputs, key=lambda scale: scale not in tested.variables)
    return None, None


def _coding(
    tested: ModelUnderTest,
    node: ir.Node,
    scale: ir.Value | None,
    zero_point: ir.Value | None,
    codes: ir.Value,
) -> IntegerCoding | None:
    dtype = (zero_point and zero_point.dtype) or codes.dtype
    if scale is None or dtype is None or not tested.variables.isdisjoint((scale, zero_point)):
        return None
    if not dtype.is_integer():
        return None
    offset = np.zeros(()) if zero_point is None else constant(tested, zero_point)
    blocks = node.attributes.get_int("block_size") or 0
    return IntegerCoding(dtype, constant(tested, scale), offset, _channel_axis(node), blocks)


def _channel_axis(node: ir.Node) -> int:
    if node.op_type in ("QuantizeLinear", "DequantizeLinear"):
        return node.attributes.get_int("axis", 1)
    return 0 if plain_op(node) == "Conv" or node.attributes.get_int("transB") else -1


def _input(node: ir.Node, index: int) -> ir.Value | None:
    return node.inputs[index] if index < len(node.inputs) else None
