"""Checks onnxruntime's fused 8-bit kernels around the nodes that changed.

A change can prevent DequantizeLinear -> node -> QuantizeLinear from being fused. If the fused
kernel is wrong, the outputs then differ, and a quantised model's own noise would excuse that.
"""

from collections.abc import Collection
from dataclasses import replace

import onnx_ir as ir

from poolsmith.verifier.inputs import Feeds
from poolsmith.verifier.pairing import Pairing
from poolsmith.verifier.result import Mismatch
from poolsmith.verifier.rounding import output_scale_index
from poolsmith.verifier.subject import Subject
from poolsmith.verifier.tracing import Tracer


def wrong_fusion(subject: Subject, kept: Collection[ir.Value], feeds: Feeds) -> Mismatch | None:
    """Traces the model against itself fused, from codes to codes. `kept` values did not change."""
    graph = subject.model.graph
    codes = [node.outputs[0] for node in graph if output_scale_index(node) is not None]
    cuts = {value: value for value in (*graph.inputs, *codes) if subject.can_expose(value)}

    def is_kept(value: ir.Value) -> bool:
        computed = (node.outputs[0] for node in subject.region([value], cuts).nodes)
        return all(inner in kept for inner in computed if inner in subject.variables)

    pairing = Pairing(cuts, set(filter(is_kept, cuts)), covers_outputs=True)
    origins = Tracer(subject, subject, pairing).trace(feeds, fused=True).origins
    # Kernels that use tables or fixed point are honestly one code off.
    origin = next((origin for origin in origins if (origin.mismatch.max_error or 0) > 1), None)
    if origin is None:
        return None
    wrong, nodes = origin.mismatch, subject.region([origin.value], cuts).nodes
    return replace(
        wrong,
        problem=f"the fused kernel is up to {wrong.max_error:g} codes from the separate nodes",
        changes=(),
        blame=f"Stock onnxruntime is off in {subject.label}, where it fuses "
        f"{' -> '.join(node.op_type for node in nodes if node.outputs[0] in subject.variables)}.",
    )
