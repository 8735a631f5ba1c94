"""Judges one sample at a time, in each of the ways that `verify` can be asked to."""
