"""Optimises each model of a folder, then times the results afresh.

    python benchmarks/models.py FOLDER [NAME ...] [--markdown] [--threads N]

A `NAME.npz` beside a model is used as its input. docs/model-benchmarks.md explains the columns.
"""

import argparse
import math
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path

from poolsmith import PoolsmithError, optimize
from poolsmith.cli.output import milliseconds, say, table
from poolsmith.graph import load_model
from poolsmith.optimizer.workload import Workload
from poolsmith.runtime.inputs import InputOptions
from poolsmith.runtime.timing import Contender, Race

HEADER = (
    "model",
    "source",
    "optimised",
    "speed-up (95%)",
    "written as",
    "stock only",
    "no library",
    "OpenVINO",
    "optimize took",
)
RACE_SECONDS = 8
LEAST_TRIALS = 5
MOST_TRIALS = 16


def measure(path: Path, scratch: Path, threads: int) -> tuple[str, ...]:
    """One row of the table."""
    inputs = sample if (sample := path.with_suffix(".npz")).exists() else None
    result = optimize(path, scratch / "best.onnx", inputs=inputs, threads=threads)
    source, best = load_model(path), load_model(scratch / "best.onnx")
    workload = Workload.of(source, InputOptions(inputs), threads)

    contenders = {"source": workload.contender(source), "best": workload.contender(best)}
    if result.needs_library:
        contenders["bare"] = workload.contender(best, library=False)
    if result.needs_library and result.stock_speedup:
        optimize(path, scratch / "stock.onnx", inputs=inputs, threads=threads, stock_only=True)
        contenders["stock"] = workload.contender(load_model(scratch / "stock.onnx"))
    if peer := openvino_contender(path, workload):
        contenders["openvino"] = peer
    race = Race(contenders)
    end = time.perf_counter() + RACE_SECONDS
    race.run(
        math.inf,
        lambda: len(race.trials) >= LEAST_TRIALS and time.perf_counter() > end,
        MOST_TRIALS,
    )

    def ratio(name: str) -> str:
        return f"{race.speedup('source', name).ratio:.2f}x" if name in contenders else "-"

    def duration(name: str) -> str:
        return milliseconds(1000 * race.seconds(name)) if name in contenders else "-"

    kind = "native" if result.needs_library else "stock" if result.changed else "unchanged"
    return (
        path.stem,
        duration("source"),
        duration("best"),
        str(race.speedup("source", "best")),
        kind,
        ratio("best" if kind == "stock" else "stock"),
        ratio("bare"),
        duration("openvino"),
        f"{result.seconds:.0f} s",
    )


def openvino_contender(path: Path, workload: Workload) -> Contender | None:
    """The source model in float32, if OpenVINO is installed and can run it."""
    if find_spec("openvino") is None:
        return None
    os.environ["CI"] = "true"  # Otherwise importing it sends a usage event.
    import openvino

    settings = {
        "INFERENCE_NUM_THREADS": workload.threads,
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
    }
    try:
        request = openvino.Core().compile_model(str(path), "CPU", settings).create_infer_request()
        request.infer(dict(workload.feed))
    except RuntimeError as error:
        print(f"{path.stem}: OpenVINO: {str(error).strip().splitlines()[-1]}", file=sys.stderr)
        return None

    def start() -> Callable[[], object]:
        return lambda: request.infer(dict(workload.feed), share_inputs=True, share_outputs=True)

    return start


def markdown(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    for row in (rows[0], ["-"] * len(rows[0]), *rows[1:]):
        yield f"| {' | '.join(row)} |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="models to run, without extension; default all")
    parser.add_argument("--markdown", action="store_true", help="print a Markdown table")
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_intermixed_args()

    found = [*arguments.folder.glob("*.onnxtxt"), *arguments.folder.glob("*.onnx")]
    paths = {path.stem: path for path in found}
    names = arguments.names or sorted(paths)
    if not names or not paths.keys() >= set(names):
        parser.error(f"{arguments.folder} has these models: {', '.join(sorted(paths)) or 'none'}")

    rows: list[tuple[str, ...]] = []
    for name in names:
        try:
            with tempfile.TemporaryDirectory() as scratch:
                rows.append(measure(paths[name], Path(scratch), arguments.threads))
            print(*rows[-1], sep="  ", file=sys.stderr)
        except PoolsmithError as error:
            print(f"{name} failed: {error}", file=sys.stderr)
    everything = [HEADER, *rows]
    say(*(markdown(everything) if arguments.markdown else table(everything, {1, 2, 3, 5, 6, 7, 8})))
    return int(len(rows) < len(names))


if __name__ == "__main__":
    sys.exit(main())
