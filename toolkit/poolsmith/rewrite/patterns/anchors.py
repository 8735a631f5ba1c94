"""The node that a pattern is matched from, with its attributes in one spelling and its spec."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import onnx
import onnx_ir as ir

from poolsmith.errors import InvalidAttributeError, PoolsmithError
from poolsmith.graph import attributes_of
from poolsmith.graph.traversal import op_of
from poolsmith.operators import DOMAIN
from poolsmith.rewrite.analysis.graph_analysis import GraphAnalysis
from poolsmith.rewrite.ort_quirks.float16 import could_overflow
from poolsmith.rewrite.ort_quirks.old_versions import SECOND_AVERAGE_OPSET, old_deviations
from poolsmith.rewrite.ort_quirks.pool_fusions import (
    has_dilated_average,
    is_dequantized,
    is_requantized,
)
from poolsmith.rewrite.ort_quirks.window_deviations import deviation_of, divisor_meets_short_input
from poolsmith.rewrite.reasons import Reason
from poolsmith.specs import PoolSpec, Shape, Spec
from poolsmith.specs.onnx import GLOBAL_POOLS, POOLS, REDUCTIONS, infer

QLINEAR_POOLS = {
    f"com.microsoft.QLinear{pool}": pool for pool in ("AveragePool", "GlobalAveragePool")
}
SPEC_OPS = frozenset({*POOLS, *GLOBAL_POOLS, *REDUCTIONS, *QLINEAR_POOLS})
SITE_OPS = SPEC_OPS | {"LRN"}

_MAX_SPATIAL_AXES = 3
_OPSETS = range(7, onnx.defs.onnx_opset_version() + 1)


@dataclass(frozen=True, slots=True)
class Anchor:
    analysis: GraphAnalysis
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
        return next((v for v in self.node.outputs[1:] if self.analysis.use_count(v)), None)


def anchor_of(analysis: GraphAnalysis, node: ir.Node) -> Anchor:
    """Raises a PoolsmithError that names the node if it is invalid."""
    known = analysis.once(_anchors_read)
    if node not in known:
        try:
            known[node] = _read(analysis, node)
        except PoolsmithError as error:
            raise PoolsmithError(f"{node.op_type} node '{name_of(node)}': {error}") from error
    return known[node]


def name_of(node: ir.Node) -> str:
    return node.name or node.outputs[0].name or ""


def _anchors_read(_: GraphAnalysis) -> dict[ir.Node, Anchor]:
    return {}


def _read(analysis: GraphAnalysis, node: ir.Node) -> Anchor:
    op, attributes = op_of(node), attributes_of(node)
    if node.domain == DOMAIN:
        return Anchor(analysis, node, attributes, obstacle=Reason.ALREADY_NATIVE)
    if node not in analysis.keys:
        return Anchor(analysis, node, attributes, obstacle=Reason.FUNCTION_NOT_INLINED)
    if analysis.opset not in _OPSETS:
        return Anchor(analysis, node, attributes, obstacle=Reason.OPSET)
    if op == "LRN" and attributes["size"] < 1:
        raise InvalidAttributeError("size", f"must be positive, got {attributes['size']}")
    anchor = _described(analysis, node, attributes)
    if anchor.obstacle is None and op in SITE_OPS and could_overflow(analysis, node):
        return replace(anchor, obstacle=Reason.FLOAT16_RUN)
    return anchor


def _described(analysis: GraphAnalysis, node: ir.Node, attributes: dict[str, Any]) -> Anchor:
    if (op := op_of(node)) not in SPEC_OPS:
        return Anchor(analysis, node, attributes)
    x, axes_input = (*node.inputs, None, None)[:2]
    if x is None:
        raise PoolsmithError("it has no input")
    if op in REDUCTIONS and axes_input is not None:
        if (axes := analysis.constant(axes_input)) is None:
            return Anchor(analysis, node, attributes, obstacle=Reason.RUNTIME_AXES)
        if axes.dtype.kind != "i":
            raise InvalidAttributeError("axes", f"must hold integers, not {axes.dtype}")
        attributes["axes"] = axes.ravel().tolist()

    op, shape = QLINEAR_POOLS.get(op, op), analysis.shape(x)
    if shape is None and op in POOLS:
        shape = (None,) * (len(attributes.get("kernel_shape", ())) + 2)
    if shape is None:
        return Anchor(analysis, node, attributes)
    may_fuse = (
        op_of(node) == "AveragePool"
        and is_dequantized(x)
        and is_requantized(analysis, node.outputs[0])
    )
    frozen = tuple((k, tuple(v) if isinstance(v, list) else v) for k, v in attributes.items())
    spec, obstacle = _infer(op, frozen, shape, bool(node.domain) or may_fuse)
    if may_fuse and obstacle is None and isinstance(spec, PoolSpec):
        obstacle = _changed_by_fusion(analysis, spec)
    if obstacle is None and isinstance(spec, PoolSpec) and old_deviations(spec, analysis.opset):
        obstacle = Reason.OLD_VERSIONS
    return Anchor(analysis, node, attributes, spec, obstacle)


def _changed_by_fusion(analysis: GraphAnalysis, spec: PoolSpec) -> Reason | None:
    if analysis.opset >= SECOND_AVERAGE_OPSET and divisor_meets_short_input(spec):
        return Reason.OVERHANG_COUNTED
    return Reason.QUANTIZED_DILATION if analysis.once(has_dilated_average) else None


@lru_cache(maxsize=4096)  # A large graph repeats a few layers many times.
def _infer(
    op: str, frozen: tuple[tuple[str, Any], ...], shape: Shape, quantized: bool
) -> tuple[Spec, Reason | None]:
    spec = infer(op, dict(frozen), shape)
    if not isinstance(spec, PoolSpec):
        return spec, None
    if len(spec.windows) > _MAX_SPATIAL_AXES:
        return spec, Reason.TOO_MANY_AXES
    return spec, deviation_of(spec, dict(frozen), quantized=quantized)
