"""A `BenchResult` as text."""

from collections.abc import Iterator

from poolsmith.optimizer import BenchResult
from poolsmith.reports.int8 import measures_of
from poolsmith.runtime.sessions import CPU
from poolsmith.runtime.wording import counted, milliseconds, table, text_of, workload_text


def bench_text(result: BenchResult) -> str:
    return "\n\n".join(text_of(_lines(size)) for size in (result, *result.other_sizes))


def _lines(result: BenchResult) -> Iterator[str]:
    rows = [
        {
            "model": timing.model,
            "size": f"{timing.megabytes:.1f} MB",
            "median": milliseconds(timing.median_ms),
            "fastest": milliseconds(timing.low_ms),
            "slowest": milliseconds(timing.high_ms),
            **({"speed-up": str(timing.speedup)} if timing.speedup else {}),
            **(measures_of(timing.accuracy) if timing.accuracy else {}),
        }
        for timing in result.timings
    ]
    header = list({name: None for row in rows for name in row})
    cells = ([row.get(name, "-") for name in header] for row in rows)
    yield from (*table([header, *cells], right=range(1, len(header))), "")
    workload = workload_text(result.shapes, result.threads, result.scalars)
    yield f"{result.trials} sessions each, at {workload}."
    if any(timing.accuracy for timing in result.timings):
        given = counted(result.samples, "sample") if result.samples else "one generated sample"
        yield f"Accuracy is against the first model, for the worst output, on {given}."
    if (last := result.timings[-1]).provider != CPU:
        who = "The copies" if result.timings[2:] else "B" if result.b else "It"
        yield f"{who} ran on {last.provider}."
    if (speedup := result.speedup) and len(result.timings) == 2:
        verdict = "faster" if speedup.low > 1 else "slower" if speedup.high < 1 else "within noise"
        yield f"B runs at {speedup} the speed of A: {verdict}."
