"""The public functions: settings in, files and results out."""

from collections.abc import Sequence

from poolsmith.graph import (
    ModelSource,
    label_of,
    load_model,
    made_from,
    naming,
    require_safe_outputs,
    write_atomically,
)
from poolsmith.optimizer.benchmark import BenchResult, bench_models
from poolsmith.optimizer.inspection import InspectResult, inspect_model
from poolsmith.optimizer.optimization import optimize_model
from poolsmith.optimizer.results import OptimizeResult, UnverifiedError
from poolsmith.optimizer.settings import DEFAULT_MIN_GAIN, Settings
from poolsmith.optimizer.summary import page_of
from poolsmith.optimizer.workload import Inputs, Progress, Ranges, Shapes
from poolsmith.rewrite import FilePath, Passes, Patterns, Skips, file_for, load_passes
from poolsmith.runtime.inputs import InputOptions, input_files
from poolsmith.runtime.sessions import CPU


def optimize(
    model: ModelSource,
    output: FilePath | None = None,
    *,
    inputs: Inputs = None,
    shapes: Shapes | Sequence[Shapes] = None,
    ranges: Ranges = None,
    threads: int | None = None,
    seed: int = 0,
    stock_only: bool = False,
    min_gain: float = DEFAULT_MIN_GAIN,
    budget: float | None = None,
    passes: Passes = None,
    skip: Patterns = None,
    require_speedup: float | None = None,
    save_plan: FilePath | None = None,
    report: FilePath | None = None,
    progress: Progress = lambda _: None,
) -> OptimizeResult:
    """The fastest form of `model` that was measured and verified. It is saved to `output`, if any.

    It is tuned on the first of `inputs` or `shapes`, and is no slower on the others. With no
    `threads` it is tuned on one, and is no slower on all the cores. Our operators must beat the
    best stock form by `min_gain`, a fraction. `budget` is the seconds that measuring may take;
    verification comes on top. `passes` are other rewrites to try first, and `skip` holds rules'
    names and globs over nodes' names. Raises `UnverifiedError` rather than return a model that
    differs from its source, and `TooSlowError` below `require_speedup`.
    """
    shape_sets = (shapes or [None]) if isinstance(shapes, Sequence) else [shapes]
    settings = Settings(
        [InputOptions(inputs, each, ranges, seed) for each in shape_sets],
        1 if threads is None else threads,
        budget,
        progress,
        Skips.of(skip),
        load_passes(passes),
        stock_only,
        min_gain,
        require_speedup,
        all_cores=threads is None,
    )
    sources = require_safe_outputs(
        models=[model],
        reads=[*input_files(inputs), *(each.file for each in settings.passes)],
        output=file_for(output),
        writes=[save_plan, report],
    )
    with made_from(sources):
        result = optimize_model(model, settings)
        if report is not None:
            write_atomically(report, page_of(result, label_of(model)))
        if result.verification is not None and not result.verification.holds:
            raise UnverifiedError(result, result.verification)
        if output is not None:
            result.save(output)
        if save_plan is not None:
            result.plan.save(save_plan)
    return result


def inspect(
    model: ModelSource,
    *,
    inputs: Inputs = None,
    shapes: Shapes = None,
    ranges: Ranges = None,
    threads: int = 1,
    seed: int = 0,
    run: bool = True,
    budget: float | None = None,
    skip: Patterns = None,
    progress: Progress = lambda _: None,
) -> InspectResult:
    """The pooling and reduce sites of `model`. Unless `run`, onnxruntime never sees the model."""
    samples = [InputOptions(inputs, shapes, ranges, seed)]
    settings = Settings(samples, threads, budget, progress, Skips.of(skip))
    graph = load_model(model, allow_absent_data=not run)
    with naming(model):
        settings.skips.require_matches(graph)
        return inspect_model(graph, settings, run=run)


def bench(
    a: ModelSource,
    b: ModelSource | None = None,
    *,
    inputs: Inputs = None,
    shapes: Shapes = None,
    ranges: Ranges = None,
    threads: int = 1,
    seed: int = 0,
    library: bool = True,
    budget: float | None = None,
    provider: str = CPU,
) -> BenchResult:
    """Times `a`, in turns with `b` if there is one. Unless `library`, stock bodies stand in.

    `provider` is the execution provider of `b`, or of `a` if it is alone.
    """
    settings = Settings([InputOptions(inputs, shapes, ranges, seed)], threads, budget)
    return bench_models(a, b, settings, library=library, provider=provider)
