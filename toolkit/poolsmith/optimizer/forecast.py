"""What two profiles say about the change between them.

Whole-model timing cannot see a change of 1%, but a profile can: only the steps that differ are
compared, and the steps that do not differ show how the machine's speed drifted meanwhile.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

from poolsmith.runtime.profile import Profile

_LEAST_COMMON_SHARE = 0.2
_CONVERSIONS = {
    "ReorderInput": "reorder",
    "ReorderOutput": "reorder",
    "Transpose": "transpose",
    "QuantizeLinear": "type conversion",
    "DequantizeLinear": "type conversion",
    "Cast": "type conversion",
}


@dataclass(frozen=True)
class Forecast:
    before: float
    """Seconds in the steps that changed."""
    after: float
    total: float
    """Seconds in the whole model, before."""
    drift: float
    """What the later profile's times are multiplied by to compare them with the earlier one's."""
    added: Counter[str]
    """Conversions of layout or type that onnxruntime put in, by kind."""

    @classmethod
    def between(cls, before: Profile, after: Profile, touched: Collection[str]) -> Self:
        """`touched` names the nodes that changed, even if their steps look the same."""
        changed = set((before.work - after.work) + (after.work - before.work))
        changed |= {step.work for side in (before, after) for step in side.steps_from(touched)}
        old, new = (
            sum(step.seconds for step in side.steps if step.work in changed)
            for side in (before, after)
        )
        common_before, common_after = before.seconds - old, after.seconds - new
        comparable = common_before > _LEAST_COMMON_SHARE * before.seconds and common_after > 0
        drift = common_before / common_after if comparable else 1.0
        added = _conversions(after) - _conversions(before)
        return cls(old, new * drift, before.seconds, drift, added)

    @property
    def speedup(self) -> float:
        """Of the whole model."""
        # A profile counts whole microseconds, so a step can seem to take no time at all.
        return (self.total + 1e-6) / (self.total - self.before + self.after + 1e-6)


def _conversions(profile: Profile) -> Counter[str]:
    return Counter(_CONVERSIONS[step.op] for step in profile.steps if step.op in _CONVERSIONS)
