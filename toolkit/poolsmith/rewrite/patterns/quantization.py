"""The scales and zero points of quantised tensors, and the nodes that apply them."""

from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from poolsmith.operators.definition import BYTES
from poolsmith.rewrite.analysis.graph_analysis import GraphAnalysis
from poolsmith.rewrite.analysis.proofs import is_single
from poolsmith.rewrite.patches import Call, Operand, Patch, stock
from poolsmith.rewrite.patterns.matchers import VIEWS
from poolsmith.rewrite.reasons import Reason, Refused, require


def code_parameters(
    analysis: GraphAnalysis,
    scale: ir.Value | None,
    zero_point: ir.Value | None,
    dtype: ir.DataType | None,
) -> tuple[Operand, Operand]:
    """One scale and one zero point, as our quantised operators take them."""
    if scale is None or dtype is None or dtype not in BYTES or scale.dtype != ir.DataType.FLOAT:
        raise Refused(Reason.NOT_PER_TENSOR)
    given = [scale] if zero_point is None else [scale, zero_point]
    require(all(is_single(analysis, value, max_rank=1) for value in given), Reason.NOT_PER_TENSOR)
    zero = np.zeros((), dtype.numpy()) if zero_point is None else _as_scalar(analysis, zero_point)
    return _as_scalar(analysis, scale), zero


def _as_scalar(analysis: GraphAnalysis, value: ir.Value) -> Operand:
    """onnxruntime fuses a stock body into a quantised pool that refuses a vector of one."""
    if analysis.rank(value) == 0:
        return value
    array = analysis.constant(value)
    return stock("Squeeze", value) if array is None else array.reshape(())


def parameters_of(analysis: GraphAnalysis, node: ir.Node) -> tuple[Operand, Operand]:
    """Of a QuantizeLinear or a DequantizeLinear between 8-bit codes and float32."""
    x, scale, zero_point = (*node.inputs, None)[:3]
    codes, reals = (
        (node.outputs[0], x) if node.op_type == "QuantizeLinear" else (x, node.outputs[0])
    )
    assert codes is not None
    assert reals is not None
    is_plain = not any(node.attributes.get_int(name) for name in ("block_size", "precision"))
    require(is_plain and reals.dtype in (ir.DataType.FLOAT, None), Reason.NOT_PER_TENSOR)
    return code_parameters(analysis, scale, zero_point, codes.dtype)


@dataclass(frozen=True)
class Requantization:
    """A QuantizeLinear, and the node that reshapes or transposes its input, if one does."""

    node: ir.Node
    view: ir.Node | None

    def patch(self, codes: Operand) -> Patch:
        """Defines its output by the codes of the value before the view."""
        if (view := self.view) is not None:
            others = [value for value in view.inputs[1:] if value is not None]
            codes = Call("", view.op_type, (codes, *others), dict(view.attributes))
        return {self.node.outputs[0]: codes}


def requantization_of(analysis: GraphAnalysis, value: ir.Value) -> Requantization | None:
    view = analysis.sole_user(value, *VIEWS, "Transpose")
    reals = view.outputs[0] if view else value
    users = [node for node in analysis.users(reals, "QuantizeLinear") if node.inputs[0] is reals]
    return Requantization(users[0], view) if users else None
