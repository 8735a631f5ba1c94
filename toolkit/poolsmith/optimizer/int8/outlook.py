"""What int8 would gain, from the profile of one copy. Its accuracy is not looked at."""

from dataclasses import dataclass

from poolsmith.errors import PoolsmithError
from poolsmith.optimizer.budget import Budget
from poolsmith.optimizer.screening import Candidate
from poolsmith.optimizer.settings import Settings
from poolsmith.optimizer.workload import Workload, calls_library
from poolsmith.rewrite.int8.layers import PRODUCTS
from poolsmith.rewrite.int8.quantizer import Quantizer
from poolsmith.rewrite.int8.recipes import Int8Recipe

_DECIDING_SHARE = 0.4


@dataclass(frozen=True)
class Int8Outlook:
    share: float
    """Of the run time, in matrix products and convolutions."""
    expected_speedup: float | None = None
    """Over the source, with every layer in int8 and none of our rewrites."""
    reason: str | None = None
    """Why no copy was tried."""


def int8_outlook(
    source: Candidate, workload: Workload, settings: Settings, budget: Budget
) -> Int8Outlook | None:
    """None unless the layers that int8 could take decide the time."""
    profile = source.profile
    products = (s for s in profile.steps if s.op.removeprefix("Fused") in ("Conv", *PRODUCTS))
    share = sum(step.seconds for step in products) / (profile.seconds or 1)
    if share < _DECIDING_SHARE or calls_library(source.base):
        return None
    quantizer = Quantizer(source.base, [lambda: dict(workload.feed)])
    skipped = [layer.name for layer in quantizer.layers if settings.skips.forbids("", layer.nodes)]
    if len(skipped) == len(quantizer.layers):
        return None
    if budget.spent:
        return Int8Outlook(share, reason="the budget ran out.")
    settings.progress("trying an int8 copy")
    try:
        copy = workload.profile(quantizer.apply(Int8Recipe(float_layers=tuple(skipped))))
    except PoolsmithError as failure:
        return Int8Outlook(share, reason=str(failure))
    return Int8Outlook(share, profile.seconds / (copy.seconds or profile.seconds))
