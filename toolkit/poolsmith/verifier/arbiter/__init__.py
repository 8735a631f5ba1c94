"""Decides whether a difference is only rounding, by computing in float64."""

from poolsmith.verifier.arbiter.float64 import Float64
from poolsmith.verifier.arbiter.ruling import Arbiter

__all__ = ["Arbiter", "Float64"]
