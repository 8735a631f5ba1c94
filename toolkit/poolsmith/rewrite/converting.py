"""Moves a whole model onto our operators or back off them, without measuring."""

from typing import Literal

import onnx
import onnx_ir as ir

from poolsmith.errors import PoolsmithError
from poolsmith.graph import ModelSource, copy_model, load_model, to_proto
from poolsmith.rewrite.applying import apply_in_place
from poolsmith.rewrite.finding import sites_in
from poolsmith.rewrite.functions import inline_bodies
from poolsmith.rewrite.preparing import prepare
from poolsmith.rewrite.rules import RULES
from poolsmith.rewrite.sites import default_rewrites

Target = Literal["native", "stock"]


def convert(model: ModelSource, to: Target = "native") -> onnx.ModelProto:
    """Moves every eligible site onto our operators, or with `to="stock"` back to plain ONNX.

    Nothing is timed or verified, and the result is the same every time.
    """
    return to_proto(convert_graph(load_model(model), to))


def convert_graph(model: ir.Model, to: Target = "native") -> ir.Model:
    """`convert` for a loaded model, which is not changed."""
    if to == "stock":
        plain = copy_model(model)
        inline_bodies(plain)
        return plain
    if to != "native":
        raise PoolsmithError(f"a model is converted to 'native' or 'stock', not {to!r}")
    facts = prepare(model)
    rewrites = default_rewrites(sites_in(facts, RULES))
    if not rewrites:
        return copy_model(model)
    apply_in_place(facts.model, rewrites, {}, declared_by=model)
    return facts.model
