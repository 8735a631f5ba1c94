"""Erosion, which frameworks spell as the maximum of the negated input.

x -> Neg -> MaxPool -> Neg -> y        x -> MinPool -> y
"""

from collections.abc import Iterator

import onnx_ir as ir

from poolsmith.graph.traversal import operands, producer
from poolsmith.rewrite.analysis.graph_analysis import GraphAnalysis
from poolsmith.rewrite.patches import native
from poolsmith.rewrite.patterns.anchors import Anchor
from poolsmith.rewrite.patterns.matchers import scaled
from poolsmith.rewrite.patterns.spelling import native_attributes
from poolsmith.rewrite.rule import Proposal, Rule, every


def _propose(anchor: Anchor) -> Iterator[Proposal]:
    analysis = anchor.analysis
    results = (node.outputs[0] for node in analysis.users(anchor.y, "Neg", "Mul"))
    minima = [value for value in results if _negated(analysis, value) is anchor.y]
    if minima and (x := _negated(analysis, anchor.x)):
        yield Proposal(dict.fromkeys(minima, native("MinPool", x, **native_attributes(anchor))))


def _negated(analysis: GraphAnalysis, value: ir.Value) -> ir.Value | None:
    if negation := producer(value, "Neg"):
        return operands(negation)[0]
    x, factor = scaled(analysis, value)
    return x if factor == -1 else None


RULE = Rule("min_pool", every("MaxPool", after=["Neg", "Mul", "Div"]), _propose, yields=True)
