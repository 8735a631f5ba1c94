"""A node as rules see it: its attributes in one spelling, its spec, and its stock departures."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import onnx
import onnx_ir as ir

from poolsmith.dialects.onnx import GLOBAL_POOLS, POOLS, REDUCTIONS, infer
from poolsmith.errors import InvalidAttributeError, PoolsmithError
from poolsmith.graph import attributes_of
from poolsmith.operators import DOMAIN
from poolsmith.rewrite.departures import departure_of
from poolsmith.rewrite.facts import Facts, op_of
from poolsmith.rewrite.matching import producer
from poolsmith.rewrite.reasons import Reason
from poolsmith.specs import PoolSpec, Shape, Spec

QLINEAR_POOLS = {
    f"com.microsoft.QLinear{pool}": pool for pool in ("AveragePool", "GlobalAveragePool")
}
SPEC_OPS = frozenset({*POOLS, *GLOBAL_POOLS, *REDUCTIONS, *QLINEAR_POOLS})
SITE_OPS = SPEC_OPS | {"LRN"}

_MAX_SPATIAL_AXES = 3
_OPSETS = range(7, onnx.defs.onnx_opset_version() + 1)


@dataclass(frozen=True, slots=True)
class Subject:
    facts: Facts
    node: ir.Node
    attributes: dict[str, Any]
    """With `axes` among them, wherever the node keeps it."""
    spec: Spec | None = None
    """None for other operators, and for a reduction of unknown rank."""
    obstacle: Reason | None = None
    """Why no rule may touch the node."""

    @property
    def x(self) -> ir.Value:
        value = self.node.inputs[0]
        assert value is not None
        return value

    @property
    def y(self) -> ir.Value:
        return self.node.outputs[0]

    @property
    def dtype(self) -> ir.DataType | None:
        return self.x.dtype or self.y.dtype

    @property
    def indices(self) -> ir.Value | None:
        """MaxPool's second output, if anything reads it."""
        return next((v for v in self.node.outputs[1:] if self.facts.use_count(v)), None)


def subject_of(facts: Facts, node: ir.Node) -> Subject:
    """Raises a PoolsmithError that names the node if it is invalid."""
    known = facts.once(_subjects_read)
    if node not in known:
        try:
            known[node] = _read(facts, node)
        except PoolsmithError as error:
            raise PoolsmithError(f"{node.op_type} node '{name_of(node)}': {error}") from error
    return known[node]


def name_of(node: ir.Node) -> str:
    return node.name or node.outputs[0].name or ""


def _subjects_read(_: Facts) -> dict[ir.Node, Subject]:
    return {}


def _read(facts: Facts, node: ir.Node) -> Subject:
    op, attributes = op_of(node), attributes_of(node)
    if node.domain == DOMAIN:
        return Subject(facts, node, attributes, obstacle=Reason.ALREADY_NATIVE)
    if node not in facts.keys:
        return Subject(facts, node, attributes, obstacle=Reason.FUNCTION_NOT_INLINED)
    if facts.opset not in _OPSETS:
        return Subject(facts, node, attributes, obstacle=Reason.OPSET)
    if op == "LRN" and attributes["size"] < 1:
        raise InvalidAttributeError("size", f"must be positive, got {attributes['size']}")
    if op not in SPEC_OPS:
        return Subject(facts, node, attributes)
    x, axes_input = (*node.inputs, None, None)[:2]
    if x is None:
        raise PoolsmithError("it has no input")
    if op in REDUCTIONS and axes_input is not None:
        if (axes := facts.constant(axes_input)) is None:
            return Subject(facts, node, attributes, obstacle=Reason.RUNTIME_AXES)
        if axes.dtype.kind != "i":
            raise InvalidAttributeError("axes", f"must hold integers, not {axes.dtype}")
        attributes["axes"] = axes.ravel().tolist()

    op, shape = QLINEAR_POOLS.get(op, op), facts.shape(x)
    if shape is None and op in POOLS:
        shape = (None,) * (len(attributes.get("kernel_shape", ())) + 2)
    if shape is None:
        return Subject(facts, node, attributes)
    # onnxruntime makes its own quantised pool of one between DequantizeLinear and QuantizeLinear.
    between = producer(x, "DequantizeLinear") and facts.users(node.outputs[0], "QuantizeLinear")
    frozen = tuple((k, tuple(v) if isinstance(v, list) else v) for k, v in attributes.items())
    return Subject(
        facts, node, attributes, *_infer(op, frozen, shape, bool(node.domain or between))
    )


@lru_cache(maxsize=4096)  # A large graph repeats a few layers many times.
def _infer(
    op: str, frozen: tuple[tuple[str, Any], ...], shape: Shape, quantized: bool
) -> tuple[Spec, Reason | None]:
    spec = infer(op, dict(frozen), shape)
    if not isinstance(spec, PoolSpec):
        return spec, None
    if len(spec.windows) > _MAX_SPATIAL_AXES:
        return spec, Reason.TOO_MANY_AXES
    return spec, departure_of(spec, dict(frozen), quantized=quantized)
