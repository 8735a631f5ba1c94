"""Finds a model's pooling and reduce sites, and rewrites them. Each rule is a file in rules/."""

from poolsmith.rewrite.applying import apply_rewrites
from poolsmith.rewrite.converting import convert, convert_graph, convert_source
from poolsmith.rewrite.finding import find_sites
from poolsmith.rewrite.opset import lower_opset
from poolsmith.rewrite.reasons import Reason
from poolsmith.rewrite.sites import Refusal, Rewrite, Site, default_rewrites, without_overlaps

__all__ = [
    "Reason",
    "Refusal",
    "Rewrite",
    "Site",
    "apply_rewrites",
    "convert",
    "convert_graph",
    "convert_source",
    "default_rewrites",
    "find_sites",
    "lower_opset",
    "without_overlaps",
]
