"""Do two models compute the same thing, and if not, where do they first part?"""

from poolsmith.verifier.explain.text import describe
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
from poolsmith.verifier.verification import verify, verify_graphs

__all__ = [
    "Culprit",
    "Mismatch",
    "NodeInfo",
    "OutputCheck",
    "SiteCheck",
    "Step",
    "Verdict",
    "VerifyResult",
    "describe",
    "verify",
    "verify_graphs",
]
