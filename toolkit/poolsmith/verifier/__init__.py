"""Do two models compute the same thing, and if not, where do they first part?"""

from importlib import import_module

from poolsmith.verifier.compare.measures import Limits
from poolsmith.verifier.compare.tensors import Tolerance
from poolsmith.verifier.explain.text import describe
from poolsmith.verifier.precision_result import Precision
from poolsmith.verifier.reproducer import REPRO_FILES
from poolsmith.verifier.result import (
    Culprit,
    Mismatch,
    NodeInfo,
    OutputCheck,
    SiteCheck,
    Step,
    Verdict,
    VerifyResult,
)
from poolsmith.verifier.verification import verify_graph, verify_graphs

__all__ = [
    "REPRO_FILES",
    "Culprit",
    "Limits",
    "Mismatch",
    "NodeInfo",
    "OutputCheck",
    "Precision",
    "SiteCheck",
    "Step",
    "Tolerance",
    "Verdict",
    "VerifyResult",
    "describe",
    "verify_graph",
    "verify_graphs",
]


def __getattr__(name: str) -> object:
    """`verify` was released here too. It lives above, beside the page that it can write."""
    if name != "verify":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module("poolsmith.reports").verify
