"""Standard nodes that give the same types and shapes as nodes that ONNX infers badly or not at all.

They exist only in the scratch model that shape inference runs on, and are never run.
"""

from collections.abc import Sequence

import onnx
from onnx.helper import get_attribute_value, make_attribute, make_node

from poolsmith.errors import PoolsmithError
from poolsmith.graph.native_names import operator_name
from poolsmith.graph.protos import graph_protos
from poolsmith.specs import PoolKind, Window
from poolsmith.specs.onnx import pool_spec

_DOMAIN = "poolsmith.stand_in"

# com.microsoft operator: the standard operator, and which inputs it takes.
_EQUIVALENTS = {
    "BiasGelu": ("Identity", slice(1)),
    "DequantizeLinear": ("DequantizeLinear", slice(None)),
    "DynamicQuantizeMatMul": ("MatMul", slice(2)),
    "FastGelu": ("Identity", slice(1)),
    "FusedConv": ("Conv", slice(2)),
    "FusedGemm": ("Gemm", slice(2)),
    "Gelu": ("Identity", slice(1)),
    "QGemm": ("Gemm", slice(0, 4, 3)),
    "QLinearAdd": ("Add", slice(0, 4, 3)),
    "QLinearAveragePool": ("AveragePool", slice(1)),
    "QLinearConcat": ("Concat", slice(2, None, 3)),
    "QLinearGlobalAveragePool": ("GlobalAveragePool", slice(1)),
    "QLinearLeakyRelu": ("Identity", slice(1)),
    "QLinearMul": ("Mul", slice(0, 4, 3)),
    "QLinearSigmoid": ("Identity", slice(1)),
    "QLinearSoftmax": ("Identity", slice(1)),
    "QuantizeLinear": ("QuantizeLinear", slice(None)),
    "QuickGelu": ("Identity", slice(1)),
    "SkipLayerNormalization": ("Identity", slice(1)),
}


# Before opset 14, Reshape gives up on a computed shape. A function may have a newer opset.
_RESHAPE = onnx.parser.parse_function(f"""
    <domain: "{_DOMAIN}", opset_import: ["": 21]>
    Reshape (x, shape) => (y) {{ y = Reshape(x, shape) }}
""")


def substitute(model: onnx.ModelProto) -> None:
    """Puts the stand-ins into `model`."""
    model.opset_import.add(domain=_DOMAIN, version=1)
    model.functions.append(_RESHAPE)
    old_reshape = any(not opset.domain and 5 <= opset.version < 14 for opset in model.opset_import)
    for graph in reversed(list(graph_protos(model.graph))):
        for node in graph.node:
            _without_ceil_mode(node)
            if old_reshape and (node.domain, node.op_type) == ("", "Reshape"):
                node.domain = _DOMAIN
        if any(node.domain or node.op_type == "STFT" for node in graph.node):
            nodes = [standard for node in graph.node for standard in _standard(node)]
            graph.ClearField("node")
            graph.node.extend(nodes)


def _standard(node: onnx.NodeProto) -> Sequence[onnx.NodeProto]:
    if (node.domain, node.op_type) == ("", "STFT"):
        return _of_rank(4, node)
    name = operator_name(node.op_type)
    quantized_pool = node.domain == "ai.poolsmith" and name.startswith("QLinear")
    if (node.domain != "com.microsoft" and not quantized_pool) or name not in _EQUIVALENTS:
        return [node]
    if node.op_type == "QGemm" and not any(node.input[7:]):
        return [node]  # With no output scale its result is float, unlike its inputs.
    op_type, inputs = _EQUIVALENTS[name]
    standard = make_node(op_type, node.input[inputs], node.output[:1])
    standard.attribute.extend(node.attribute)
    if any(attribute.name == "channels_last" and attribute.i for attribute in node.attribute):
        return _channels_last(standard)
    return [standard]


def _of_rank(rank: int, node: onnx.NodeProto) -> Sequence[onnx.NodeProto]:
    """Unknown sizes, where ONNX would lose even the rank, for everything downstream too."""
    noise, sizes = (f"{_DOMAIN}.{name}.{node.output[0]}" for name in ("noise", "sizes"))
    return [
        make_node("RandomUniform", [], [noise], shape=[rank]),
        make_node("Cast", [noise], [sizes], to=onnx.TensorProto.INT64),
        make_node("Reshape", [node.input[0], sizes], node.output),
    ]


def _channels_last(pool: onnx.NodeProto) -> Sequence[onnx.NodeProto]:
    x, y = pool.input[0], pool.output[0]
    pool.input[0], pool.output[0] = f"{_DOMAIN}.in.{y}", f"{_DOMAIN}.out.{y}"
    # Einsum moves an axis without knowing the rank, which Transpose cannot.
    return [
        make_node("Einsum", [x], pool.input, equation="n...c->nc..."),
        pool,
        make_node("Einsum", pool.output, [y], equation="nc...->n...c"),
    ]


def _without_ceil_mode(node: onnx.NodeProto) -> None:
    """Before opset 22, ONNX counts a last window that onnxruntime drops. Pads say it exactly."""
    if "Pool" not in node.op_type or not any(a.name == "ceil_mode" and a.i for a in node.attribute):
        return
    attributes = {attribute.name: get_attribute_value(attribute) for attribute in node.attribute}
    if attributes.pop("auto_pad", b"") not in (b"", b"NOTSET") or "kernel_shape" not in attributes:
        return
    unknown_shape = (None,) * (len(attributes["kernel_shape"]) + 2)
    try:
        windows = pool_spec(PoolKind.MAX, attributes, unknown_shape).windows
    except PoolsmithError:
        return  # Reported with the node's name when its site is inferred.
    pads = [pad for side in zip(*map(_floor_pads, windows), strict=True) for pad in side]
    kept = [
        attribute for attribute in node.attribute if attribute.name not in ("ceil_mode", "pads")
    ]
    node.ClearField("attribute")
    node.attribute.extend([*kept, make_attribute("pads", pads)])


def _floor_pads(window: Window) -> tuple[int, int]:
    """The pads that give as many windows when rounding down as `window` has when rounding up."""
    before, after = window.explicit_pads(0)
    return before, max(min(after + window.stride, window.extent), after) - 1
