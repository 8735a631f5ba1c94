"""Grows fused regions from a graph, and compiles each to a program."""
