"""Chooses among rewrites by measuring them, and shows where a model's time goes."""

from poolsmith.optimizer.benchmark import BenchResult, Timing, bench
from poolsmith.optimizer.comparison import SizeReport
from poolsmith.optimizer.inspection import InspectResult, inspect
from poolsmith.optimizer.optimization import optimize
from poolsmith.optimizer.pass_trials import PassReport
from poolsmith.optimizer.results import OptimizeResult, TooSlowError, UnverifiedError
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
