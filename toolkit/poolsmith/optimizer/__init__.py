"""Chooses among rewrites by measuring them, and shows where a model's time goes."""

from poolsmith.optimizer.accuracy import Accuracy
from poolsmith.optimizer.benchmark import BenchResult, Timing
from poolsmith.optimizer.breakdown import NodeTime, OperatorTime
from poolsmith.optimizer.contest import SizeReport
from poolsmith.optimizer.inspection import InspectResult
from poolsmith.optimizer.int8.outlook import Int8Outlook
from poolsmith.optimizer.results import (
    Int8Report,
    OptimizeResult,
    PassReport,
    RecipeReport,
    TooSlowError,
    UnverifiedError,
)
from poolsmith.optimizer.site_reports import SiteReport
from poolsmith.rewrite import Plan
from poolsmith.runtime.statistics import Speedup

__all__ = [
    "Accuracy",
    "BenchResult",
    "InspectResult",
    "Int8Outlook",
    "Int8Report",
    "NodeTime",
    "OperatorTime",
    "OptimizeResult",
    "PassReport",
    "Plan",
    "RecipeReport",
    "SiteReport",
    "SizeReport",
    "Speedup",
    "Timing",
    "TooSlowError",
    "UnverifiedError",
]
