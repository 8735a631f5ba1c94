"""Moves a whole model onto our operators or back off them, without measuring."""

import gc
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import onnx
import onnx_ir as ir

from poolsmith.errors import PoolsmithError
from poolsmith.graph import (
    ModelSource,
    all_nodes,
    copy_model,
    load_model,
    naming,
    require_safe_outputs,
    to_proto,
)
from poolsmith.operators import DOMAIN
from poolsmith.rewrite.engine.functions import inline_bodies
from poolsmith.rewrite.engine.graph_editor import apply_in_place
from poolsmith.rewrite.engine.layer_names import name_of_rewrite
from poolsmith.rewrite.engine.passes import Pass, Passes, load_passes
from poolsmith.rewrite.engine.plans import Plan
from poolsmith.rewrite.engine.replay import replay
from poolsmith.rewrite.engine.results import FilePath, Result, file_for
from poolsmith.rewrite.engine.site_search import sites_in
from poolsmith.rewrite.engine.sites import Rewrite, Site, default_rewrites
from poolsmith.rewrite.engine.skips import Patterns, Skips
from poolsmith.rewrite.engine.value_info import restore_output_types
from poolsmith.rewrite.rules import RULES
from poolsmith.runtime.inputs import InputOptions, Sources, input_files
from poolsmith.runtime.wording import counted

Target = Literal["native", "stock"]


_MOST_KINDS = 6


@dataclass(frozen=True)
class Conversion:
    result: Result
    changes: tuple[str, ...]
    """In words, such as "ran onnxslim:slim"."""
    warnings: tuple[str, ...] = ()


def convert(
    model: ModelSource,
    to: Target = "native",
    *,
    output: FilePath | None = None,
    plan: Plan | FilePath | None = None,
    inputs: Sources = None,
    passes: Passes = None,
    skip: Patterns = None,
) -> onnx.ModelProto:
    """Moves every eligible site onto our operators, or with `to="stock"` back to plain ONNX.

    With a `plan`, makes just the changes that `optimize` chose; `passes` must then hold those that
    the plan names, and `inputs` the samples for one that calibrates. `skip` holds rules' names and
    globs over nodes' names. Nothing is timed or verified, and the result is the same every time.
    It is also saved to `output`, if any.
    """
    with _collector_paused():
        done = convert_source(
            model, to, output=output, plan=plan, inputs=inputs, passes=passes, skip=skip
        )
        return to_proto(done.result.graph)


def convert_source(
    source: ModelSource,
    to: Target,
    *,
    output: FilePath | None = None,
    plan: Plan | FilePath | None = None,
    inputs: Sources = None,
    passes: Passes = None,
    skip: Patterns = None,
) -> Conversion:
    """`convert`, with the weights left where they are."""
    skips = Skips.of(skip)
    if to == "stock" and (plan is not None or skips.patterns):
        raise PoolsmithError("--to stock takes out all our operators: it takes no --plan or --skip")
    if passes and plan is None:
        raise PoolsmithError("`convert` runs a pass only for a --plan: `optimize` checks it first")
    if inputs and plan is None:
        raise PoolsmithError("`convert` takes --inputs only for a --plan that calibrates")
    given = load_passes(passes)
    reads = [plan, *input_files(inputs), *(each.file for each in given)]
    sources = require_safe_outputs(models=[source], reads=reads, output=file_for(output))
    if plan is None:
        conversion = _by_default(source, to, skips)
    else:
        plan = plan if isinstance(plan, Plan) else Plan.load(plan)
        conversion = _by_plan(source, plan, given, skips, InputOptions(inputs))
    if restored := restore_output_types(graph := conversion.result.graph):
        change = f"restored the types of {counted(restored, 'value')}"
        conversion = replace(
            conversion, result=Result(graph), changes=(*conversion.changes, change)
        )
    if output is not None:
        result = conversion.result
        if not conversion.changes and _is_in_place(source, output):
            result = Result.unchanged(result.graph, source)  # A text file keeps its comments.
        replace(result, sources=sources).save(output)
    return conversion


def as_stock(model: ir.Model) -> ir.Model:
    """A copy without our operators."""
    copy = copy_model(model)
    inline_bodies(copy)
    return copy


def _is_in_place(source: ModelSource, output: FilePath) -> bool:
    return (
        not isinstance(source, onnx.ModelProto) and Path(source).resolve() == Path(output).resolve()
    )


def _by_default(source: ModelSource, to: Target, skips: Skips) -> Conversion:
    """Converts the loaded graph itself. A copy of a large one would cost much time and memory."""
    model = load_model(source, allow_absent_data=True)
    with naming(source):
        skips.require_matches(model)
        conversion = _convert_in_place(model, to, skips)
    if conversion.changes or to == "stock":
        return conversion
    # The model now holds our inferences for no purpose.
    return replace(conversion, result=Result(load_model(source, allow_absent_data=True)))


def _by_plan(
    source: ModelSource, plan: Plan, passes: Sequence[Pass], skips: Skips, inputs: InputOptions
) -> Conversion:
    original = load_model(source, allow_absent_data=True)
    with naming(source):
        done = replay(original, plan, passes, skips, inputs)
    warnings = _warnings(done.sites)
    if plan.changes_nothing:
        return Conversion(Result.unchanged(original, source), (), warnings)
    if done.migrated:
        warnings += (
            f"this release has other rewrites, or none, for {counted(len(done.migrated), 'node')} "
            f"of the plan, such as '{done.migrated[0]}': run `optimize` again to measure them",
        )
    changes = ["took out poolsmith's operators"] if plan.to_stock else []
    changes += (f"ran {name}" for name in done.passes)
    changes += ["quantised to int8"] if plan.int8 else []
    return Conversion(Result(done.model), (*changes, *_in_words(done.rewrites)), warnings)


def _convert_in_place(model: ir.Model, to: Target, skips: Skips) -> Conversion:
    if to == "stock":
        ours = sum(node.domain == DOMAIN for node in all_nodes(model))
        inline_bodies(model)
        changes = (f"moved {counted(ours, 'node')} back to plain ONNX",) if ours else ()
        return Conversion(Result(model), changes)
    if to != "native":
        raise PoolsmithError(f"a model is converted to 'native' or 'stock', not {to!r}")
    sites = skips.applied_to(sites_in(model, RULES))
    warnings = _warnings(sites)
    rewrites = default_rewrites(sites)
    words = _in_words(rewrites)  # Before their nodes change.
    if rewrites:
        apply_in_place(model, rewrites, {})
    return Conversion(Result(model), words, warnings)


def _warnings(sites: Sequence[Site]) -> tuple[str, ...]:
    """Each text once, with the first site that it holds for."""
    first = {text: site.name for site in reversed(sites) for text in site.warnings}
    return tuple(f"'{name}': {text}" for text, name in first.items())


def _in_words(rewrites: Iterable[Rewrite]) -> tuple[str, ...]:
    kinds = Counter(map(name_of_rewrite, rewrites))
    listed = [f"{count} {kind}" for kind, count in kinds.most_common(_MOST_KINDS)]
    listed += ["..."] * (len(kinds) > _MOST_KINDS)
    return (f"rewrote {counted(kinds.total(), 'layer')} ({', '.join(listed)})",) if kinds else ()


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
