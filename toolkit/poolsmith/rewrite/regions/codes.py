"""8-bit borders: the conversions between codes and real numbers, and the work between them."""

import math

import numpy as np
import onnx_ir as ir
from onnx_ir import DataType

from poolsmith.graph.traversal import operands, producer
from poolsmith.operators.definition import BYTES
from poolsmith.rewrite.analysis.graph_analysis import GraphAnalysis
from poolsmith.rewrite.ort_quirks.pool_fusions import rearranges_signed_codes
from poolsmith.rewrite.regions.operands import Lowering, NotLowerable, Operands, need
from poolsmith.rewrite.regions.terms import Term, term

QUANTIZE, DEQUANTIZE = "QuantizeLinear", "DequantizeLinear"


def dequantizer(reals: ir.Value) -> ir.Node | None:
    """The DequantizeLinear that gives them, unless it has to wait for its scale or zero point."""
    node = producer(reals, DEQUANTIZE)
    parameters = operands(node)[1:] if node else ()
    return None if any(v.producer() and not producer(v, "Constant") for v in parameters) else node


def _number(n: Operands, index: int) -> float:
    array = n.analysis.constant(n.value(index))
    if array is None or array.size != 1 or array.ndim > 1:
        raise NotLowerable
    return float(array.item())


def _coding(n: Operands, index: int) -> tuple[float, float]:
    """The scale at this input, and the zero point after it."""
    scale = _number(n, index)
    need(n.value(index).dtype is DataType.FLOAT and 0 < scale < math.inf)
    return scale, _number(n, index + 1) if n.has(index + 1) else 0


def _reals(n: Operands, index: int = 0) -> Term:
    scale, zero_point = _coding(n, index + 1)
    return term("sub_mul", n.of_types(index, BYTES), zero_point, scale)


def _codes(n: Operands, reals: Term, index: int) -> Term:
    dtype = n.node.outputs[0].dtype
    if dtype is None or dtype not in BYTES:
        raise NotLowerable
    limits = np.iinfo(dtype.numpy())
    return term("saturate", term("quantize", reals, *_coding(n, index)), limits.min, limits.max)


def _if_plain(n: Operands, codes: ir.Value, result: Term) -> Term:
    need(not n.attributes.get("block_size") and not n.attributes.get("precision"))
    need(codes.dtype is DataType.UINT8 or not n.analysis.once(rearranges_signed_codes))
    return result


CODES: dict[str, Lowering] = {
    DEQUANTIZE: lambda n: _if_plain(n, n.value(0), _reals(n)),
    QUANTIZE: lambda n: _if_plain(n, n.node.outputs[0], _codes(n, n.x, 1)),
    "com.microsoft.QLinearAdd": lambda n: _codes(n, _reals(n) + _reals(n, 3), 6),
    "com.microsoft.QLinearMul": lambda n: _codes(n, _reals(n) * _reals(n, 3), 6),
    "com.microsoft.QLinearSigmoid": lambda n: _codes(n, term("sigmoid", _reals(n)), 3),
    "com.microsoft.QLinearLeakyRelu": lambda n: _codes(
        n, term("prelu", _reals(n), n.attributes.get("alpha", 0.01)), 3
    ),
}


def is_constant(analysis: GraphAnalysis, value: ir.Value) -> bool:
    """Also a weight that is stored as codes."""
    node = dequantizer(value)
    return (operands(node)[0] if node else value) in analysis.constants
