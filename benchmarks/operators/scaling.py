"""How our time grows with the window and with the input, and what a call costs by itself."""

from dataclasses import replace
from functools import partial

from benchmarks.operators import contestants
from benchmarks.operators.cases import Case
from benchmarks.operators.race import race, take_turns
from benchmarks.operators.report import table


def _square(op: str, size: int, shape: list[int], stride: int = 1) -> Case:
    window = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [size // 2] * 4}
    return Case(op, op, shape, "float32", window)


def _ratio(small: Case, large: Case, rounds: int) -> str:
    runs = {"small": contestants.ours(small, 1).run, "large": contestants.ours(large, 1).run}
    seconds = take_turns(runs, rounds)
    return f"{seconds['large'] / seconds['small']:.2f}x"


def _added_to_a_call(case: Case, rounds: int) -> str:
    makers = {
        "ours": partial(contestants.ours, case, 1),
        "stock": partial(contestants.stock, case, 1, 18),
    }
    seconds = race(case, makers, 10 * rounds)
    return f"{(seconds['ours'] - seconds['stock']) * 1e6:+.1f} µs on {seconds['stock'] * 1e6:.1f}"


def scaling_table(rounds: int) -> str:
    rows = []
    for op in ("MaxPool", "AveragePool"):
        small, large = (_square(op, size, [1, 2, 512, 512]) for size in (15, 63))
        rows.append([f"{op} 63x63 over 15x15, on 2x512x512", _ratio(small, large, 3 * rounds)])
    mean = Case("ReduceMean", "ReduceMean", [4, 64, 256, 256], "float32", {}, axes=[2, 3])
    for small in (_square("MaxPool", 3, mean.shape, stride=2), mean):
        large = replace(small, shape=[10 * small.shape[0], *small.shape[1:]])
        rows.append([f"{small.op} on 640 MB over 64 MB", _ratio(small, large, 3)])
    for tiny in (_square("MaxPool", 3, [1, 1, 4, 4]), replace(mean, shape=[1, 1, 4, 4])):
        rows.append([f"{tiny.op} on 4x4, against the stock node", _added_to_a_call(tiny, rounds)])
    return table(["measure", "result"], rows)
