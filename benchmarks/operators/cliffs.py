"""What one odd value costs, and what the distance between input and output does."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import geometric_mean, median

import numpy as np

from benchmarks.operators import contestants
from benchmarks.operators.cases import Case
from benchmarks.operators.race import take_turns
from benchmarks.operators.report import table

_ODD_VALUES = {"one NaN": np.nan, "one infinity": np.inf, "one denormal": 1e-40}
_DISTANCES = (64, 256, 512, 2048, 3584)


def cliff_table(cases: Sequence[Case], rounds: int) -> str:
    """Each is a slowdown against the case as it is, over the float32 cases."""
    slowdowns = {case.name: _slowdowns(case, rounds) for case in cases if case.dtype == "float32"}
    rows = []
    for trouble in next(iter(slowdowns.values())):
        by_case = {name: found[trouble] for name, found in slowdowns.items()}
        worst = max(by_case, key=by_case.__getitem__)
        mean = geometric_mean(by_case.values())
        rows.append([trouble, f"{mean:.2f}", f"{by_case[worst]:.2f}", worst])
    return table(["slowdown from", "geometric mean", "worst", "worst case"], rows)


def _slowdowns(case: Case, rounds: int) -> dict[str, float]:
    variants = {"plain": case} | {name: _with_one(case, v) for name, v in _ODD_VALUES.items()}
    variants |= {str(gap): replace(case, output_distance=gap) for gap in _DISTANCES}
    runs = {name: contestants.ours(variant, 1).run for name, variant in variants.items()}
    seconds = take_turns(runs, rounds)
    slowdowns = {name: seconds[name] / seconds["plain"] for name in _ODD_VALUES}
    placed = [seconds[name] for name in ("plain", *map(str, _DISTANCES))]
    return slowdowns | {"the worst distance to the output": max(placed) / median(placed)}


def _with_one(case: Case, value: float) -> Case:
    odd = replace(case)
    odd.x.flat[odd.x.size * 3 // 7] = value
    return odd
