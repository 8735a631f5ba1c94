"""Finds the fusion by which onnxruntime changes a model's result."""

import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from poolsmith.errors import PoolsmithError
from poolsmith.graph import infer_shapes, load_model
from poolsmith.runtime.inputs import Feeds
from poolsmith.runtime.sessions import open_session, ort
from poolsmith.verifier.compare.pairing import pair
from poolsmith.verifier.model_under_test import ModelUnderTest
from poolsmith.verifier.result import Mismatch
from poolsmith.verifier.trace.tracer import Tracer

_MOST_NODES = 12
_LEVELS = ("ORT_ENABLE_EXTENDED", "ORT_ENABLE_ALL")
"""The last also changes layouts, after which few tensors can be compared."""


def faulty_fusion(tested: ModelUnderTest, feeds: Feeds) -> Mismatch | None:
    """Traces the model, as A, against the graph that onnxruntime makes of it, as B."""
    for level in _LEVELS:
        folder = tempfile.TemporaryDirectory(prefix="poolsmith-", ignore_cleanup_errors=True)
        with folder, suppress(PoolsmithError):
            optimized = _optimized(tested, level, Path(folder.name, "optimized.onnx"))
            tracer = Tracer(tested, optimized, pair(tested, optimized))
            origins = tracer.trace(feeds, on_edge=True).origins
            if origin := next((origin for origin in origins if origin.reaches_output), None):
                nodes = tracer.region_in_a(origin.value).nodes
                ops = [node.op_type for node in nodes if node.outputs[0] in tested.variables]
                fused = " -> ".join(
                    ops if len(ops) <= _MOST_NODES else ["...", *ops[-_MOST_NODES:]]
                )
                blame = (
                    f"Stock onnxruntime {ort.__version__} is off: its optimiser turns {fused} "
                    f"into {origin.mismatch.node_b}, which computes something else."
                )
                return replace(origin.mismatch, changes=(), blame=blame)
    return None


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
