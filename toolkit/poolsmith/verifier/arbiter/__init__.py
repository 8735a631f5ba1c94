"""Decides whether a difference is only rounding, by computing in float64."""
