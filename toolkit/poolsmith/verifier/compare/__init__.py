"""Compares two models' interfaces, nodes, tensors and outputs."""
