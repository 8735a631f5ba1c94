"""Chooses among rewrites by measuring them, and shows where a model's time goes."""

from poolsmith.optimizer.benching import BenchResult, Timing, bench
from poolsmith.optimizer.inspecting import InspectResult, inspect
from poolsmith.optimizer.optimizing import OptimizeResult, UnverifiedError, optimize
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
