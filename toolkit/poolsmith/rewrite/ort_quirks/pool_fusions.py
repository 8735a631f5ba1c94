"""What onnxruntime's optimiser does to a stock pool, and so to a stock body or a respelling.

It folds a Pad of zeros into the pool after it, and makes one quantised pool of DequantizeLinear,
AveragePool and QuantizeLinear. Both can change the result, or keep the model from loading. So a
rewrite must not offer it either where the source did not.
"""

import onnx_ir as ir

from poolsmith.graph.traversal import operands, producer
from poolsmith.rewrite.analysis.graph_analysis import GraphAnalysis

_REARRANGING = ("Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze")
_TRANSPARENT = (*_REARRANGING, "Cast", "Dropout", "Expand", "MaxPool", "Slice")
"""What the optimiser or a rule can take out from between two nodes."""
_MAX_DISTANCE = 8


def follows_constant_pad(x: ir.Value) -> bool:
    pad = _source(x, "Pad", through=(*_REARRANGING, "Cast", "Dropout"))
    return pad is not None and pad.attributes.get_string("mode", "constant") == "constant"


def is_dequantized(x: ir.Value) -> bool:
    return _source(x, "DequantizeLinear", through=_TRANSPARENT) is not None


def is_requantized(analysis: GraphAnalysis, y: ir.Value) -> bool:
    values = [y]
    for _ in range(_MAX_DISTANCE):
        if any(analysis.users(value, "QuantizeLinear") for value in values):
            return True
        readers = {n for v in values for n in analysis.users(v, *_TRANSPARENT, "Clip", "Relu")}
        values = [node.outputs[0] for node in readers]
    return False


def has_dilated_average(analysis: GraphAnalysis) -> bool:
    """All calls of a stock body then state dilations, which the quantised pool refuses."""
    pools = (node for node in analysis.nodes if "AveragePool" in node.op_type)
    dilations = (node.attributes.get_ints("dilations", ()) for node in pools)
    return any(max(each, default=1) > 1 for each in dilations)


def _source(value: ir.Value, op: str, *, through: tuple[str, ...]) -> ir.Node | None:
    for _ in range(_MAX_DISTANCE):
        if (step := producer(value, *through)) is None:
            break
        value = operands(step)[0]
    return producer(value, op)
