"""Finds the rewrites that are worth timing, from a few profiles."""

from poolsmith.optimizer.screening.candidates import Candidate, origins_of
from poolsmith.optimizer.screening.screen import LEAST_FALLBACK_SPEED, OVERLAPS, Screen

__all__ = ["LEAST_FALLBACK_SPEED", "OVERLAPS", "Candidate", "Screen", "origins_of"]
