"""Chooses among rewrites by measuring them, and shows where a model's time goes."""

from poolsmith.optimizer.benchmark import BenchResult, Timing
from poolsmith.optimizer.contest import SizeReport
from poolsmith.optimizer.entry_points import bench, inspect, optimize
from poolsmith.optimizer.inspection import InspectResult
from poolsmith.optimizer.results import OptimizeResult, PassReport, TooSlowError, UnverifiedError
from poolsmith.optimizer.site_reports import SiteReport
from poolsmith.rewrite import Plan
from poolsmith.runtime.statistics import Speedup

__all__ = [
    "BenchResult",
    "InspectResult",
    "OptimizeResult",
    "PassReport",
    "Plan",
    "SiteReport",
    "SizeReport",
    "Speedup",
    "Timing",
    "TooSlowError",
    "UnverifiedError",
    "bench",
    "inspect",
    "optimize",
]
