"""What a model's author calls some nodes: a GELU, where the exporter wrote Div, Erf, Add and Mul.

A fused group's program has one form for all spellings of a layer, so the layers are read from it.
"""

import struct
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

import onnx_ir as ir

from poolsmith.graph import attributes_of
from poolsmith.graph.native_names import SLOTS, operator_name
from poolsmith.operators.regions.program import Program, Statement
from poolsmith.rewrite.engine.sites import Rewrite

_MOST_PARTS = 3
_SHAPING = {"Cast", "Constant", "Expand", "Identity", "Reshape", "Shape", "Squeeze", "Unsqueeze"}
_ARITHMETIC = {"Add", "Div", "Max", "Mul", "Neg", "Pow", "Reciprocal", "Sqrt", "Sub"}
_AROUND = {"If", "Pad", "Transpose", "QuantizeLinear", "DequantizeLinear"}
_NORM_PARTS = ("ReduceMean", "ReduceSum", "InstanceNormalization")
_PARTS = {
    "GELU": ("Erf", "Tanh"),
    "SiLU": ("Sigmoid", "QuickGelu"),
    "Softmax": ("ReduceMax", "Exp", "ReduceSum"),
}
"""The operators, arithmetic aside, that spell each layer."""
_SHORT_NAMES = dict.fromkeys(("Gelu", "BiasGelu", "FastGelu"), "GELU") | {
    "SimplifiedLayerNormalization": "RMSNorm",
    "SkipSimplifiedLayerNormalization": "RMSNorm",
    "SkipLayerNormalization": "LayerNorm",
}
(_CUBIC_TERM_OF_GELU,) = struct.unpack("I", struct.pack("f", 0.044715))


def short_name(op: str) -> str:
    return _SHORT_NAMES.get(op) or op.replace("Normalization", "Norm")


def layer_of_each_node(rewrite: Rewrite) -> Sequence[str]:
    return _layers(tuple(node.op_type for node in rewrite.nodes), _programs(rewrite.attributes))


def name_of_rewrite(rewrite: Rewrite) -> str:
    """Of the nodes that it replaces, such as "GroupNorm + SiLU"."""
    return _joined(layer_of_each_node(rewrite))


def name_of_node(node: ir.Node, model: ir.Model) -> str:
    """One of our fused nodes is named after the nodes that it has replaced."""
    body = model.functions.get(node.op_identifier()) if node.op_type in SLOTS else None
    if body is None:
        return short_name(operator_name(node.op_type))
    return _joined(_layers(tuple(each.op_type for each in body), _programs(attributes_of(node))))


def _programs(attributes: Mapping[str, Any]) -> tuple[str, ...]:
    return tuple(filter(None, map(attributes.get, ("program", "prologue", "epilogue"))))


def _joined(layers: Sequence[str]) -> str:
    """The most telling of them."""
    choices = (
        list(dict.fromkeys(layer for layer in layers if layer not in minor))
        for minor in (_SHAPING | _AROUND | _ARITHMETIC, _SHAPING, ())
    )
    names = next(filter(None, choices))
    return " + ".join([*names[:_MOST_PARTS], *["..."] * (len(names) > _MOST_PARTS)])


@lru_cache(maxsize=1024)
def _layers(ops: tuple[str, ...], programs: tuple[str, ...]) -> tuple[str, ...]:
    """For each node, the layer that it is a part of. Arithmetic goes with the layer before it."""
    found = (layer for text in programs for layer in _spelled(Program.parse(text).statements, ops))
    spelled = {op: layer for layer in found for op in _PARTS.get(layer, _NORM_PARTS)}
    current = next((spelled[op] for op in ops if op in spelled), None)
    layers = []
    for op in ops:
        current = spelled.get(op, current)
        is_part = op in spelled or op in _ARITHMETIC or op in _SHAPING
        layers.append(current if current and is_part else short_name(op))
    return tuple(layers)


def _spelled(statements: Sequence[Statement], ops: Sequence[str]) -> Iterator[str]:
    def operand(statement: Statement, index: int = 0) -> Statement:
        return statements[statement.operands[index]]

    for each in statements:
        if each.name.endswith("gelu") or each == Statement("constant", (), (_CUBIC_TERM_OF_GELU,)):
            yield "GELU"
        elif each.name == "silu":
            yield "SiLU"
        elif each.name == "div":
            divisor = operand(each, 1)
            if divisor.name == "reduce_sum" and operand(divisor).name == "exp":
                yield "Softmax"
            elif divisor.name == "sqrt":
                spread = operand(divisor)
                while spread.name in ("add", "max"):  # The epsilon, or a guard against rounding.
                    spread = operand(spread, operand(spread).name == "constant")
                if spread.operands and (norm := _norm(spread, operand(spread), ops)):
                    yield norm


def _norm(spread: Statement, x: Statement, ops: Sequence[str]) -> str | None:
    """The layer that divides by the root of `spread`, which is a reduction of `x`."""
    if spread.name == "reduce_mean" and x.name == "mul" and len(set(x.operands)) == 1:
        return "RMSNorm"
    if spread.name != "reduce_variance":
        return None
    is_per_instance = "InstanceNormalization" in ops
    if len(spread.integers) == 1 and not is_per_instance:
        return "LayerNorm"
    if x.name == "reshape":
        return "GroupNorm"
    return "InstanceNorm" if is_per_instance else "Norm"
