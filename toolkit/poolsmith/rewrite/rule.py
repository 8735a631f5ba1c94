"""What a rule is."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

import onnx_ir as ir

from poolsmith.rewrite.facts import Facts
from poolsmith.rewrite.patches import Patch
from poolsmith.rewrite.subjects import Subject


@dataclass(frozen=True, slots=True)
class Proposal:
    patch: Patch
    by_default: bool = True
    """False where only a measurement can tell whether it gains."""


@dataclass(frozen=True)
class Rule:
    name: str
    locate: Callable[[Facts], Iterable[ir.Node]]
    """The nodes to try it on. Each becomes a site."""
    propose: Callable[[Subject], Iterable[Proposal]]
    """Best guess first. Yields nothing if the pattern is absent, and raises `Refused` if unsafe."""


def every(*ops: str, after: Collection[str] = ()) -> Callable[[Facts], Iterable[ir.Node]]:
    """The nodes of these types. With `after`, only those whose input comes from one of those."""

    def locate(facts: Facts) -> list[ir.Node]:
        feeds = {node.outputs[0] for node in facts.nodes_of(after)}
        return [node for node in facts.nodes_of(ops) if not after or node.inputs[0] in feeds]

    return locate
