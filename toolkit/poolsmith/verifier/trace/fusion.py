"""Checks onnxruntime's fused 8-bit kernels around the nodes that changed.

A change can prevent DequantizeLinear -> node -> QuantizeLinear from being fused. If the fused
kernel is wrong, the outputs then differ, and a quantised model's own noise would excuse that.
"""

from collections.abc import Collection
from dataclasses import replace

import onnx_ir as ir

from poolsmith.operators import DOMAIN
from poolsmith.runtime.inputs import Feeds
from poolsmith.verifier.compare.pairing import Pairing
from poolsmith.verifier.compare.types import output_scale_index
from poolsmith.verifier.model_under_test import ModelUnderTest
from poolsmith.verifier.result import Mismatch
from poolsmith.verifier.trace.records import Origin
from poolsmith.verifier.trace.tracer import Tracer


def wrong_fusion(
    a: ModelUnderTest, b: ModelUnderTest, pairing: Pairing, feeds: Feeds
) -> Mismatch | None:
    """A fusion that alters codes in one model, with none to match it in the other."""
    in_a = _altered(a, {pairing.in_a[value] for value in pairing.unchanged}, feeds)
    in_b = _altered(b, pairing.unchanged, feeds)
    in_b = {pairing.in_a.get(value, value): mismatch for value, mismatch in in_b.items()}
    either = in_a | in_b
    return next((either[value] for value in either if (value in in_a) != (value in in_b)), None)


def altering_fusion(tested: ModelUnderTest, feeds: Feeds) -> Mismatch | None:
    """Any fusion that alters codes in this model."""
    return next(iter(_altered(tested, (), feeds).values()), None)


def is_fusion_spelled_out(origin: Origin) -> bool:
    """Whether one model names the fused kernel that onnxruntime makes of the other's nodes.

    Asked of a difference that would reach the outputs, yet is absent from the real runs.
    """
    nodes = (origin.mismatch.node_a, origin.mismatch.node_b)
    ops = {node.op for node in nodes if node and not node.op.startswith(DOMAIN)}
    return origin.reaches_output and len(ops) == 2 and "QuantizeLinear" in ops


def _altered(
    tested: ModelUnderTest, kept: Collection[ir.Value], feeds: Feeds
) -> dict[ir.Value, Mismatch]:
    """Traces the model against itself fused, from codes to codes. `kept` values did not change."""
    graph = tested.model.graph
    codes = [node.outputs[0] for node in graph if output_scale_index(node) is not None]
    cuts = {value: value for value in (*graph.inputs, *codes) if tested.can_expose(value)}

    def fusible(value: ir.Value) -> list[ir.Node]:
        nodes = tested.region([value], cuts).nodes
        return [node for node in nodes if node.outputs[0] in tested.variables]

    unchanged = {v for v in cuts if all(node.outputs[0] in kept for node in fusible(v))}
    if not codes:
        return {}
    tracer = Tracer(tested, tested, Pairing(cuts, unchanged, covers_outputs=True))
    return {
        origin.value: replace(
            origin.mismatch,
            problem=f"the fused kernel is up to {error:g} codes from the separate nodes",
            changes=(),
            blame=f"Stock onnxruntime is off in {tested.label}, where it fuses "
            f"{' -> '.join(node.op_type for node in fusible(origin.value))}.",
        )
        for origin in tracer.trace(feeds, fused=True).origins
        # Kernels that use tables or fixed point are honestly one code off.
        if (error := origin.mismatch.max_error or 0) > 1
    }
