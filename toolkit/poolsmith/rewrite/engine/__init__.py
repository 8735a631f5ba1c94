"""Runs the rules over a model, and applies the rewrites that are chosen."""
