"""Finds the fusions by which onnxruntime changes a model's result, with the rounding judge."""

import re
import tempfile
from bisect import bisect
from collections.abc import Container
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import onnx_ir as ir

from poolsmith.errors import PoolsmithError
from poolsmith.graph import infer_shapes, load_model, required_inputs
from poolsmith.operators import DOMAIN, has_kernel
from poolsmith.runtime.inputs import Feeds
from poolsmith.runtime.sessions import CPU, open_session, ort
from poolsmith.verifier.findings import Finding
from poolsmith.verifier.judges.rounding import REACH_OUTPUTS, Manner, RoundingJudge
from poolsmith.verifier.model_under_test import ModelUnderTest, named_outputs_of
from poolsmith.verifier.pairing.counterparts import Pairing, pair
from poolsmith.verifier.pieces import Piece, cut
from poolsmith.verifier.quantized import result_scale
from poolsmith.verifier.result import Mismatch, NodeInfo

_MOST_NODES = 12
_LEVELS = ("ORT_ENABLE_EXTENDED", "ORT_ENABLE_ALL")
"""The last also changes layouts, after which few tensors can be compared."""
_OPTIMIZER = re.compile(r"onnxruntime::(\w+)::(?:Apply|SatisfyCondition)")


def faulty_fusion(tested: ModelUnderTest, feeds: Feeds) -> Mismatch | None:
    """Judges the graph that onnxruntime makes of the model, as B, against the model."""
    for level in _LEVELS:
        folder = tempfile.TemporaryDirectory(prefix="poolsmith-", ignore_cleanup_errors=True)
        with folder, suppress(PoolsmithError):
            optimized = _optimized(tested, level, Path(folder.name, "optimized.onnx"))
            judge = RoundingJudge(tested, optimized, pair(tested, optimized))
            for found in judge.examine(feeds, Manner(on_edge=True)):
                if found.mismatch and found.kind in REACH_OUTPUTS:
                    fused = next(x.a for x in judge.layers if x.b.result is found.value)
                    blame = (
                        f"Stock onnxruntime {ort.__version__} is off: its optimiser turns "
                        f"{_chain(fused)} into {found.mismatch.node_b}, which computes something "
                        "else."
                    )
                    return replace(found.mismatch, changes=(), blame=blame)
    return None


def failing_fusion(tested: ModelUnderTest) -> Mismatch | None:
    """The fewest nodes in a row that load as they are, and do not load optimised."""
    nodes = list(tested.model.graph)

    def stretch(start: int, end: int) -> Piece:
        inside = set(nodes[start:end])
        results = (value for node in nodes[start:end] for value in named_outputs_of(node))
        read_on = [v for v in results if v.is_graph_output() or not inside >= set(v.consumers())]
        given = {
            v for node in nodes[:start] for v in node.outputs if v.type and v in tested.variables
        }
        return cut(tested, read_on or named_outputs_of(nodes[end - 1]), given)

    def error(piece: Piece, *, deployed: bool = True) -> PoolsmithError | None:
        try:
            piece.open(dict.fromkeys(piece.inputs), deployed=deployed)
        except PoolsmithError as failure:
            return failure
        return None

    whole = stretch(0, len(nodes))
    if tested.provider != CPU or error(whole, deployed=False) or not error(whole):
        return None
    end = bisect(range(len(nodes)), False, 1, key=lambda end: bool(error(stretch(0, end))))
    start = bisect(range(end), False, 1, key=lambda start: not error(stretch(start, end))) - 1
    piece = stretch(start, end)
    if not (failure := error(piece)) or any(map(has_kernel, piece.nodes)):
        return None
    named = _OPTIMIZER.search(str(failure.__cause__))
    blame = (
        f"Stock onnxruntime is off: the model loads with the optimisations off, but "
        f"{f'the optimisation {named[1]}' if named else 'the optimiser'} fails on {_chain(piece)}."
    )
    return Mismatch(
        str(piece.result.name), NodeInfo.of(piece.nodes[-1]), None, str(failure), blame=blame
    )


def altered_codes(
    tested: ModelUnderTest, feeds: Feeds, kept: Container[ir.Value] = ()
) -> dict[ir.Value | None, Mismatch]:
    """Judges the model against itself fused, from codes to codes, but not among `kept` values."""
    codes = [node.outputs[0] for node in tested.model.graph if result_scale(node) is not None]
    ends = [*required_inputs(tested.model), *filter(tested.can_expose, codes)]
    pieces = {value: cut(tested, [value], set(ends)) for value in ends}
    unchanged = {v for v in ends if all(node.outputs[0] in kept for node in pieces[v].varying)}
    if len(unchanged) == len(ends):
        return {}
    pairing = Pairing({value: value for value in ends}, unchanged, covers_outputs=True)
    return {
        found.value: replace(
            found.mismatch,
            problem=f"the fused kernel is up to {error:g} codes from the separate nodes",
            changes=(),
            blame=f"Stock onnxruntime is off in {tested.label}, where it fuses "
            f"{_chain(pieces[found.value])}.",
        )
        for found in RoundingJudge(tested, tested, pairing).examine(feeds, Manner(deployed=True))
        # Kernels that use tables or fixed point are honestly one code off.
        if found.value and found.mismatch and (error := found.mismatch.max_error or 0) > 1
    }


def lost_fusion(judge: RoundingJudge, feeds: Feeds) -> Mismatch | None:
    """A fusion that alters codes in one model, with none to match it in the other.

    A change can keep DequantizeLinear -> node -> QuantizeLinear from being fused. If the fused
    kernel is wrong, the outputs then differ, and a quantised model's own noise would excuse that.
    """
    counterparts, unchanged = judge.pairing.in_a, judge.pairing.unchanged
    in_a = altered_codes(judge.a, feeds, {counterparts[value] for value in unchanged})
    in_b = altered_codes(judge.b, feeds, unchanged)
    in_b = {value and counterparts.get(value, value): found for value, found in in_b.items()}
    either = in_a | in_b
    return next((either[value] for value in either if (value in in_a) != (value in in_b)), None)


def is_fusion_spelled_out(found: Finding) -> bool:
    """Whether one model names the fused kernel that onnxruntime makes of the other's nodes.

    Asked of a difference that would reach the outputs, yet is absent from the real runs.
    """
    nodes = (found.mismatch.node_a, found.mismatch.node_b) if found.mismatch else ()
    ops = {node.op for node in nodes if node and not node.op.startswith(DOMAIN)}
    return found.kind in REACH_OUTPUTS and len(ops) == 2 and "QuantizeLinear" in ops


def _chain(piece: Piece) -> str:
    ops = [node.op_type for node in piece.varying]
    return " -> ".join(ops if len(ops) <= _MOST_NODES else ["...", *ops[-_MOST_NODES:]])


def _optimized(tested: ModelUnderTest, level: str, path: Path) -> ModelUnderTest:
    options = ort.SessionOptions()
    options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, level)
    options.optimized_model_filepath = str(path)
    weights = "session.optimized_model_external_initializers_file_name"
    options.add_session_config_entry(weights, "weights.data")
    library = bool(tested.native_nodes) and not tested.has_bodies
    open_session(tested.model, library=library, extra_libraries=tested.libraries, options=options)
    model = load_model(path)
    infer_shapes(model)
    return tested.part(model)
