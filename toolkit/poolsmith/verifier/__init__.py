"""Do two models compute the same thing, and if not, where do they first part?"""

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
