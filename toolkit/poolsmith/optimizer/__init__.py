"""Chooses among rewrites by measuring them, and shows where a model's time goes."""

from poolsmith.optimizer.benchmark import BenchResult, Timing, bench
from poolsmith.optimizer.inspection import InspectResult, inspect
from poolsmith.optimizer.optimization import OptimizeResult, UnverifiedError, optimize
from poolsmith.optimizer.site_reports import SiteReport
from poolsmith.runtime.statistics import Speedup

__all__ = [
    "BenchResult",
    "InspectResult",
    "OptimizeResult",
    "SiteReport",
    "Speedup",
    "Timing",
    "UnverifiedError",
    "bench",
    "inspect",
    "optimize",
]
