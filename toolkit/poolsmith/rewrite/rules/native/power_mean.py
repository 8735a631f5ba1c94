"""L2 and generalised-mean pooling, spelled with powers.

x -> Pow(p) -> AveragePool [-> Mul(gain)] -> Pow(root) -> y        x -> PowerMeanPool -> y
x -> Pow(2) -> AveragePool -> Sqrt -> y                            x -> RootMeanSquarePool -> y

PyTorch's LPPool also passes the mean through `Sign(m) * Relu(Abs(m))`, which changes nothing.
"""

from collections.abc import Iterator

import onnx_ir as ir

from poolsmith.graph.traversal import operands, other_operand, producer
from poolsmith.rewrite.analysis.graph_analysis import GraphAnalysis
from poolsmith.rewrite.analysis.proofs import is_single, scalar
from poolsmith.rewrite.patches import Operand, native, real, stock
from poolsmith.rewrite.patterns.anchors import Anchor
from poolsmith.rewrite.patterns.matchers import scaled, squared
from poolsmith.rewrite.patterns.spelling import native_attributes
from poolsmith.rewrite.reasons import Reason, require
from poolsmith.rewrite.rule import Proposal, Rule, every

_Exponent = float | ir.Value


def _propose(anchor: Anchor) -> Iterator[Proposal]:
    analysis = anchor.analysis
    mean, gain = _after_signed_magnitude(analysis, anchor.y), 1.0
    if product := analysis.sole_user(mean, "Mul"):
        mean, gain = product.outputs[0], scaled(analysis, product.outputs[0])[1]
        if gain == 1:
            return
    square, power = squared(analysis, anchor.x), producer(anchor.x, "Pow")
    last = next((n for n in analysis.users(mean, "Pow", "Sqrt") if n.inputs[0] is mean), None)
    x = square or (operands(power)[0] if power else None)
    if x is None or last is None:
        return
    p = _exponent(analysis, power) if power else 2.0
    root = _exponent(analysis, last) if last.op_type == "Pow" else 0.5

    result: Operand
    if (p, root) == (2, 0.5) and gain > 0:
        pool = native("RootMeanSquarePool", x, **native_attributes(anchor))
        pool = pool.giving(anchor.dtype, analysis.shape(anchor.y))
        result = pool if gain == 1 else stock("Mul", pool, real(gain**0.5))
    else:
        inputs = x, _operand(p), real(gain), _operand(root)
        result = native("PowerMeanPool", *inputs, **native_attributes(anchor))
    yield Proposal({last.outputs[0]: result})


def _after_signed_magnitude(analysis: GraphAnalysis, mean: ir.Value) -> ir.Value:
    for sign in analysis.users(mean, "Sign"):
        if product := analysis.sole_user(sign.outputs[0], "Mul"):
            magnitude = other_operand(product, sign.outputs[0])
            relu = producer(magnitude, "Relu")
            absolute = producer(relu.inputs[0] if relu else magnitude, "Abs")
            if absolute and absolute.inputs[0] is mean:
                return product.outputs[0]
    return mean


def _exponent(analysis: GraphAnalysis, power: ir.Node) -> _Exponent:
    base, exponent = operands(power)
    require(is_single(analysis, exponent, max_rank=analysis.rank(base) or 0), Reason.EXPONENT)
    if (number := scalar(analysis, exponent)) is not None:
        return number
    require(exponent.dtype == ir.DataType.FLOAT, Reason.EXPONENT)
    return exponent


def _operand(exponent: _Exponent) -> Operand:
    return exponent if isinstance(exponent, ir.Value) else real(exponent)


RULE = Rule("power_mean", every("AveragePool", after=["Mul", "Pow"]), _propose, yields=True)
