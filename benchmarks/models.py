"""Optimises each model of a folder, then times the results afresh.

    python -m benchmarks.models FOLDER [NAME ...]
        [--markdown] [--threads N] [--no-peers] [--chart PNG]

A `NAME.npz` beside a model is used as its input. docs/model-benchmarks.md explains the columns.
"""

import argparse
import math
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks import peers
from benchmarks.model_chart import draw_chart
from poolsmith import PoolsmithError, optimize
from poolsmith.cli.output import say
from poolsmith.graph import load_model
from poolsmith.optimizer.workload import Workload
from poolsmith.runtime.inputs import InputOptions
from poolsmith.runtime.timing import Race
from poolsmith.runtime.wording import milliseconds, table

RIVALS = ("no library", "onnxslim", "ORT transformers", "ours on that", "OpenVINO", "ncnn")
HEADER = ("model", "source", "speed-up (95%)", "written as", *RIVALS, "optimize took")
LEAST_SECONDS, MOST_SECONDS = 6, 60
LEAST_TRIALS, MOST_TRIALS = 3, 16
WIDEST_MARGIN = 1.06


def measure(path: Path, scratch: Path, threads: int, *, with_peers: bool) -> tuple[str, ...]:
    """One row of the table."""
    inputs = sample if (sample := path.with_suffix(".npz")).exists() else None
    result = optimize(path, scratch / "best.onnx", inputs=inputs, threads=threads)
    source, best = load_model(path), load_model(scratch / "best.onnx")
    workload = Workload.of(source, InputOptions(inputs), threads)

    contenders = {"source": workload.contender(source), "ours": workload.contender(best)}
    if result.needs_library:
        contenders["no library"] = workload.contender(best, library=False)
    if with_peers:
        contenders |= peers.contenders(path, scratch, workload)
    race = Race(contenders, lockstep=workload.is_random)
    started = time.perf_counter()
    race.run(math.inf, lambda: is_enough(race, time.perf_counter() - started), MOST_TRIALS)
    return (
        path.stem,
        milliseconds(1000 * race.seconds("source")),
        str(race.speedup("source", "ours")),
        "our kernels" if result.needs_library else "plain ONNX" if result.changed else "unchanged",
        *(f"{race.speedup('source', n).ratio:.2f}x" if n in contenders else "-" for n in RIVALS),
        f"{result.seconds:.0f} s",
    )


def is_enough(race: Race, seconds: float) -> bool:
    """Whether the speed-up is known closely, or has had all the time that it gets."""
    if len(race.trials) < LEAST_TRIALS or seconds < LEAST_SECONDS:
        return False
    speedup = race.speedup("source", "ours")
    return speedup.high < WIDEST_MARGIN * speedup.ratio or seconds > MOST_SECONDS


def markdown(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    for row in (rows[0], ["-"] * len(rows[0]), *rows[1:]):
        yield f"| {' | '.join(row)} |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="models to run, without extension; default all")
    parser.add_argument("--markdown", action="store_true", help="print a Markdown table")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--no-peers", action="store_true", help="time no other tool")
    parser.add_argument("--chart", type=Path, help="draw the speed-ups into this image")
    arguments = parser.parse_intermixed_args()

    found = [*arguments.folder.glob("*.onnxtxt"), *arguments.folder.glob("*.onnx")]
    paths = {path.stem: path for path in found}
    names = arguments.names or sorted(paths)
    if not names or not paths.keys() >= set(names):
        parser.error(f"{arguments.folder} has these models: {', '.join(sorted(paths)) or 'none'}")

    rows: list[tuple[str, ...]] = []
    with_peers = not arguments.no_peers
    for name in names:
        try:
            with tempfile.TemporaryDirectory() as scratch:
                row = measure(paths[name], Path(scratch), arguments.threads, with_peers=with_peers)
        except PoolsmithError as error:
            print(f"{name} failed: {error}", file=sys.stderr)
        else:
            rows.append(row)
            print(*row, sep=" | ", file=sys.stderr)
    everything = [HEADER, *rows]
    numbers = set(range(1, len(HEADER))) - {HEADER.index("written as")}
    say(*(markdown(everything) if arguments.markdown else table(everything, numbers)))
    if arguments.chart:
        draw_chart([dict(zip(HEADER, row, strict=True)) for row in rows], arguments.chart)
    return int(len(rows) < len(names))


if __name__ == "__main__":
    sys.exit(main())
