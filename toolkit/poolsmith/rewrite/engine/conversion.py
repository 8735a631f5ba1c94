"""Moves a whole model onto our operators or back off them, without measuring."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import onnx
import onnx_ir as ir

from poolsmith.errors import PoolsmithError
from poolsmith.graph import ModelSource, copy_model, load_model, naming, to_proto
from poolsmith.rewrite.engine.functions import inline_bodies
from poolsmith.rewrite.engine.graph_editor import apply_in_place
from poolsmith.rewrite.engine.site_search import sites_in
from poolsmith.rewrite.engine.sites import default_rewrites
from poolsmith.rewrite.rules import RULES

Target = Literal["native", "stock"]


def convert(model: ModelSource, to: Target = "native") -> onnx.ModelProto:
    """Moves every eligible site onto our operators, or with `to="stock"` back to plain ONNX.

    Nothing is timed or verified, and the result is the same every time.
    """
    with _collector_paused():
        return to_proto(convert_source(model, to))


def convert_source(source: ModelSource, to: Target) -> ir.Model:
    """Converts the loaded graph itself. A copy of a large one would cost much time and memory."""
    model = load_model(source)
    with naming(source):
        changed = _convert_in_place(model, to)
    return model if changed else load_model(source)


def convert_graph(model: ir.Model, to: Target = "native") -> ir.Model:
    """`convert` for a loaded model, which is not changed."""
    copy = copy_model(model)
    return copy if _convert_in_place(copy, to) else copy_model(model)


def _convert_in_place(model: ir.Model, to: Target) -> bool:
    """False if there is nothing to rewrite. The model then holds our inferences for no purpose."""
    if to == "stock":
        inline_bodies(model)
        return True
    if to != "native":
        raise PoolsmithError(f"a model is converted to 'native' or 'stock', not {to!r}")
    rewrites = default_rewrites(sites_in(model, RULES))
    if rewrites:
        apply_in_place(model, rewrites, {})
    return bool(rewrites)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """A large graph is millions of live objects, which each collection would visit."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
