"""Erosion, which frameworks spell as the maximum of the negated input.

x -> Neg -> MaxPool -> Neg -> y        x -> MinPool -> y
"""

from collections.abc import Iterator

import onnx_ir as ir

from poolsmith.rewrite.facts import Facts
from poolsmith.rewrite.matching import operands, producer, scaled
from poolsmith.rewrite.patches import native
from poolsmith.rewrite.rule import Proposal, Rule, every
from poolsmith.rewrite.spelling import native_attributes
from poolsmith.rewrite.subjects import Subject


def _propose(subject: Subject) -> Iterator[Proposal]:
    facts = subject.facts
    results = (node.outputs[0] for node in facts.users(subject.y, "Neg", "Mul"))
    minima = [value for value in results if _negated(facts, value) is subject.y]
    if minima and (x := _negated(facts, subject.x)):
        yield Proposal(dict.fromkeys(minima, native("MinPool", x, **native_attributes(subject))))


def _negated(facts: Facts, value: ir.Value) -> ir.Value | None:
    if negation := producer(value, "Neg"):
        return operands(negation)[0]
    x, factor = scaled(facts, value)
    return x if factor == -1 else None


RULE = Rule("min_pool", every("MaxPool", after=["Neg", "Mul", "Div"]), _propose)
