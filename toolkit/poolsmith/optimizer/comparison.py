"""Is one model no slower than another, at every size?"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import onnx_ir as ir

from poolsmith.optimizer.budget import Budget
from poolsmith.optimizer.workload import Workload
from poolsmith.runtime.statistics import Speedup
from poolsmith.runtime.wording import shapes_text

MOST_TRIALS = 16

_LEAST_TRIALS = 3
_TRIALS_TO_REPORT = 6
_WIDEST_INTERVAL = 1.08
_LEAST_SPEED = 0.98
"""Two models that are equally fast measure this far apart."""


@dataclass(frozen=True)
class SizeReport:
    """The whole model at one set of input shapes."""

    shapes: dict[str, tuple[int, ...]]
    before_ms: float
    after_ms: float
    speedup: Speedup | None
    """None if the graph is unchanged."""

    @classmethod
    def of(cls, workload: Workload, before_seconds: float, speedup: Speedup | None = None) -> Self:
        before = 1000 * before_seconds
        return cls(workload.shapes, before, before / (speedup.ratio if speedup else 1), speedup)


def compare(
    before: ir.Model, after: ir.Model | None, workloads: Sequence[Workload], budget: Budget
) -> list[SizeReport]:
    """With no `after`, only the time of `before`."""
    return [
        _compare(before, after, workload, budget.share(1 / (len(workloads) - index)))
        for index, workload in enumerate(workloads)
    ]


def can_report(speedup: Speedup, trials: int) -> bool:
    """A gain can be beyond doubt well before its size is known."""
    is_precise = speedup.high < _WIDEST_INTERVAL * speedup.low
    return trials >= (_LEAST_TRIALS if is_precise or speedup.high < 1 else _TRIALS_TO_REPORT)


def slowdown(sizes: Sequence[SizeReport]) -> str:
    """Where the model was slower, in words. Empty if nowhere."""
    for size in sizes:
        if size.speedup and (size.speedup.ratio < _LEAST_SPEED or size.speedup.high < 1):
            return f"it measured {size.speedup} at {shapes_text(size.shapes) or 'no inputs'}"
    return ""


def _compare(
    before: ir.Model, after: ir.Model | None, workload: Workload, budget: Budget
) -> SizeReport:
    models = {"before": before} if after is None else {"before": before, "after": after}
    race = workload.race({name: workload.contender(model) for name, model in models.items()})

    def is_settled() -> bool:
        if after is None:
            return True
        speedup = race.speedup("before", "after")
        is_decided = speedup.low > _LEAST_SPEED or speedup.high < 1
        return is_decided and can_report(speedup, len(race.trials))

    race.run(budget.deadline, is_settled, MOST_TRIALS)
    speedup = None if after is None else race.speedup("before", "after")
    return SizeReport.of(workload, race.seconds("before"), speedup)
