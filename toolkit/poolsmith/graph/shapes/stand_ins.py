"""Standard nodes that give the same types and shapes as nodes that ONNX infers badly or not at all.

They exist only in the scratch model that shape inference runs on, and are never run.
"""

from collections.abc import Sequence
from functools import cache
from itertools import chain, repeat
from math import inf

import onnx
from onnx.helper import get_attribute_value, make_attribute, make_node

from poolsmith.errors import PoolsmithError
from poolsmith.graph.native_names import operator_name
from poolsmith.graph.protos import graph_protos
from poolsmith.graph.shapes.contrib import EQUIVALENTS, FUNCTIONS
from poolsmith.graph.traversal import DOMAIN
from poolsmith.specs import PoolKind, Window
from poolsmith.specs.onnx import pool_spec

_DOMAIN = "poolsmith.stand_in"

# Before opset 14, Reshape gives up on a computed shape. A function may have a newer opset.
_FUNCTIONS = FUNCTIONS | {"Reshape": "(x, shape) => (y) { y = Reshape(x, shape) }"}
_INFERRED_FROM = {
    "GroupNormalization": inf,
    "LayerNormalization": 17,
    "SimplifiedLayerNormalization": inf,
}
"""Normalisations that onnxruntime runs in opsets in which ONNX cannot infer them."""


def substitute(model: onnx.ModelProto) -> None:
    """Puts the stand-ins into `model`."""
    model.opset_import.add(domain=_DOMAIN, version=1)
    model.functions.extend(map(_function, _FUNCTIONS))
    opset = next((each.version for each in model.opset_import if each.domain in ("", "ai.onnx")), 0)
    graphs = list(graph_protos(model.graph))
    # onnxruntime takes a domain that the model does not import at its latest version.
    used = {node.domain for graph in graphs for node in graph.node}
    for domain in sorted(used - {"", *(each.domain for each in model.opset_import)}):
        is_ml = domain == onnx.defs.ONNX_ML_DOMAIN
        model.opset_import.add(
            domain=domain, version=onnx.defs.onnx_ml_opset_version() if is_ml else 1
        )
    for graph in reversed(graphs):
        for node in graph.node:
            _without_ceil_mode(node)
            if 5 <= opset < 14 and (node.domain, node.op_type) == ("", "Reshape"):
                node.domain = _DOMAIN
        stand_ins = [_stand_ins(node, opset) for node in graph.node]
        if any(stand_ins):
            pairs = zip(graph.node, stand_ins, strict=True)
            nodes = [each for node, others in pairs for each in others or [node]]
            graph.ClearField("node")
            graph.node.extend(nodes)


@cache
def _function(name: str) -> onnx.FunctionProto:
    header = f'<domain: "{_DOMAIN}", opset_import: ["": 21]>'
    return onnx.parser.parse_function(f"{header} {name} {_FUNCTIONS[name]}")


def _stand_ins(node: onnx.NodeProto, opset: int) -> Sequence[onnx.NodeProto]:
    """Empty for a node that needs none."""
    if "Pool" in node.op_type and (rank := _rank_if_miscounted(node)):
        return _of_rank(rank, node)
    if node.domain == "com.microsoft":
        return _for_contrib(node.op_type, node)
    if node.domain == DOMAIN and (name := operator_name(node.op_type)).startswith("QLinear"):
        return _for_contrib(name, node)
    if not node.domain and opset < _INFERRED_FROM.get(node.op_type, 0):
        return [make_node("Identity", node.input[:1], node.output[:1])]
    return _of_rank(4, node) if (node.domain, node.op_type) == ("", "STFT") else ()


def _for_contrib(name: str, node: onnx.NodeProto) -> Sequence[onnx.NodeProto]:
    given = {attribute.name: attribute for attribute in node.attribute}
    flags = {key for key, attribute in given.items() if attribute.i}
    if name == "Attention" and "qkv_hidden_sizes" in given:
        name = "UnevenAttention"
    if name in FUNCTIONS:
        return [_call(_function(name), node)]
    is_float_product = name == "QGemm" and not any(node.input[7:])
    is_transposed = name == "FusedMatMul" and flags
    if name not in EQUIVALENTS or is_float_product or is_transposed:
        return ()
    op_type, inputs = EQUIVALENTS[name]
    standard = make_node(op_type, node.input[inputs], node.output[:1])
    standard.attribute.extend(node.attribute)
    return _channels_last(standard) if "channels_last" in flags else [standard]


def _call(function: onnx.FunctionProto, node: onnx.NodeProto) -> onnx.NodeProto:
    names = chain(node.output, repeat(""))
    outputs = [
        name or f"{_DOMAIN}.{role}.{node.output[0]}"
        for role, name in zip(function.output, names, strict=False)
    ]
    call = make_node(function.name, node.input[: len(function.input)], outputs, domain=_DOMAIN)
    call.attribute.extend(each for each in node.attribute if each.name in function.attribute)
    return call


def _rank_if_miscounted(pool: onnx.NodeProto) -> int | None:
    """For these, onnxruntime and ONNX disagree on the number of windows."""
    given = {attribute.name: attribute for attribute in pool.attribute}
    if "auto_pad" not in given or "kernel_shape" not in given:
        return None
    rule, absent = given["auto_pad"].s, onnx.AttributeProto()
    is_dilated = max(given.get("dilations", absent).ints, default=1) > 1
    rounds_up = rule not in (b"", b"NOTSET") and given.get("ceil_mode", absent).i
    is_miscounted = rounds_up or (rule.startswith(b"SAME") and is_dilated)
    return len(given["kernel_shape"].ints) + 2 if is_miscounted else None


def _of_rank(rank: int, node: onnx.NodeProto) -> Sequence[onnx.NodeProto]:
    """Unknown sizes, where ONNX would lose even the rank, for everything downstream too."""
    noise, sizes = (f"{_DOMAIN}.{name}.{node.output[0]}" for name in ("noise", "sizes"))
    return [
        make_node("RandomUniform", [], [noise], shape=[rank]),
        make_node("Cast", [noise], [sizes], to=onnx.TensorProto.INT64),
        make_node("Reshape", [node.input[0], sizes], node.output[:1], domain=_DOMAIN),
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
