"""Stock nodes whose spelling depends on the opset, and the attributes that our operators take."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from poolsmith.graph.native_names import operator_name
from poolsmith.rewrite.analysis.graph_analysis import GraphAnalysis
from poolsmith.rewrite.ort_quirks.old_versions import SECOND_AVERAGE_OPSET
from poolsmith.rewrite.ort_quirks.pool_fusions import follows_constant_pad
from poolsmith.rewrite.ort_quirks.window_deviations import divisor_meets_short_input
from poolsmith.rewrite.patches import Call, Operand, integers, stock
from poolsmith.rewrite.patterns.anchors import QLINEAR_POOLS, Anchor, anchor_of
from poolsmith.rewrite.reasons import Reason, require
from poolsmith.specs import PoolSpec, ReduceSpec, Window
from poolsmith.specs.onnx import GLOBAL_POOLS, REDUCTIONS, pool_attributes, pool_spec

INTEGER_CONSTANTS_OPSET = 9
_AXES_BECOME_AN_INPUT = {"ReduceSum": 13, "Squeeze": 13, "Unsqueeze": 13}
_OTHER_REDUCTIONS_FOLLOW = 18


def over_axes(
    analysis: GraphAnalysis, op_type: str, x: Operand, axes: Iterable[int], **others: Any
) -> Call:
    """A reduction, a Squeeze or an Unsqueeze."""
    if analysis.opset < _AXES_BECOME_AN_INPUT.get(op_type, _OTHER_REDUCTIONS_FOLLOW):
        return stock(op_type, x, axes=list(axes), **others)
    return stock(op_type, x, integers(axes), **others)


def with_dims_of(analysis: GraphAnalysis, spec: ReduceSpec, kept: Operand) -> Operand:
    """A result that has kept its reduced axes, in the shape that `spec` gives."""
    return kept if spec.keepdims else over_axes(analysis, "Squeeze", kept, spec.axes)


def native_attributes(anchor: Anchor) -> dict[str, Any]:
    """They rest on the input's rank at most, so they stay right if its sizes are changed."""
    spec, given, node = anchor.spec, anchor.attributes, anchor.node
    layout = {"channels_last": given["channels_last"]} if "channels_last" in given else {}
    if isinstance(spec, PoolSpec):
        if given.get("auto_pad", "").startswith("SAME"):
            spec = pool_spec(spec.kind, given, (None,) * len(spec.input_shape))
        attributes = pool_attributes(spec) | layout
        if given.get("auto_pad", "NOTSET") not in ("", "NOTSET") and follows_constant_pad(anchor.x):
            # With explicit pads, onnxruntime would fold the Pad into the stock body.
            attributes.pop("pads", None)
            attributes["auto_pad"] = given["auto_pad"]
        return (
            attributes if node.domain else attributes | short_input_divisor(anchor.analysis, spec)
        )
    if node.op_type in GLOBAL_POOLS or f"{node.domain}.{node.op_type}" in QLINEAR_POOLS:
        return ({"p": given["p"]} if "p" in given else {}) | layout
    attributes = {"keepdims": int(bool(given.get("keepdims", 1)))}
    if axes := _axes(anchor):
        return {"axes": axes, **attributes}
    # Some tools cannot write an empty list, and one function cannot both take axes and lack them.
    require(node.op_type not in anchor.analysis.once(_reductions_with_axes), Reason.NO_AXES)
    return attributes | ({"noop_with_empty_axes": 1} if given.get("noop_with_empty_axes") else {})


def short_input_divisor(analysis: GraphAnalysis, spec: PoolSpec) -> dict[str, int]:
    """The attribute, if one is needed, that makes our average divide as this opset's does."""
    clips = analysis.opset >= SECOND_AVERAGE_OPSET and divisor_meets_short_input(spec)
    return {"clip_kernel": 1} if clips else {}


def _axes(anchor: Anchor) -> list[int]:
    return list(
        anchor.spec.axes
        if isinstance(anchor.spec, ReduceSpec)
        else anchor.attributes.get("axes", ())
    )


def _reductions_with_axes(analysis: GraphAnalysis) -> set[str]:
    nodes = (node for node in analysis.nodes if operator_name(node.op_type) in REDUCTIONS)
    return {operator_name(node.op_type) for node in nodes if _axes(anchor_of(analysis, node))}


def one_axis_at_a_time(spec: PoolSpec) -> Iterator[PoolSpec]:
    """Pools that each slide along one axis, and together do what `spec` does."""
    for axis, window in enumerate(spec.windows):
        if window != Window(1):
            windows = (window if other == axis else Window(1) for other in range(len(spec.windows)))
            yield replace(spec, windows=tuple(windows))
