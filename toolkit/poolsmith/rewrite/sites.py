"""What can be done at each pooling or reduce node, and what cannot."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import onnx_ir as ir

from poolsmith.rewrite.facts import Facts
from poolsmith.rewrite.patches import Patch
from poolsmith.rewrite.reasons import Reason
from poolsmith.specs import Shape, Spec


@dataclass(frozen=True, eq=False, slots=True)
class Rewrite:
    """One way to compute a site."""

    rule: str
    site: int
    """The key of its site."""
    replaces: frozenset[int]
    """The keys of the nodes that it removes."""
    operator: str | None
    """The `ai.poolsmith` operator that it calls, if any."""
    attributes: Mapping[str, Any]
    by_default: bool
    """Whether it is worth applying without measuring it."""
    patch: Patch = field(repr=False)
    reads: frozenset[ir.Value] = field(repr=False)
    facts: Facts = field(repr=False)

    @property
    def native(self) -> bool:
        return self.operator is not None

    @property
    def nodes(self) -> list[ir.Node]:
        """The nodes that it removes, in the order in which they run."""
        return [self.facts.nodes[key] for key in sorted(self.replaces)]


@dataclass(frozen=True, slots=True)
class Refusal:
    rule: str
    reason: Reason


@dataclass(frozen=True, eq=False, slots=True)
class Site:
    """A pooling or reduce node, or the last node of a pattern that holds none."""

    key: int
    """The node's position in the model, subgraphs and inlined functions included."""
    name: str
    op: str
    spec: Spec | None
    input_shape: Shape | None
    output_shape: Shape | None
    rewrites: tuple[Rewrite, ...]
    """Alternatives, best guess first."""
    refusals: tuple[Refusal, ...]
    """Those that concern the node itself come first."""
    warnings: tuple[str, ...]
    """Where stock onnxruntime departs from the ONNX text."""
    node: ir.Node = field(repr=False)


def without_overlaps(rewrites: Iterable[Rewrite]) -> list[Rewrite]:
    """Drops each rewrite that shares a node with an earlier one, or needs a value that it hides."""
    kept = []
    replaced: set[int] = set()
    read: set[ir.Value] = set()
    gone: set[ir.Value] = set()
    for rewrite in rewrites:
        inner = {v for node in rewrite.nodes for v in node.outputs if v not in rewrite.patch}
        if rewrite.replaces & replaced or rewrite.reads & gone or inner & read:
            continue
        kept.append(rewrite)
        replaced |= rewrite.replaces
        read |= rewrite.reads
        gone |= inner
    return kept


def default_rewrites(sites: Iterable[Site]) -> list[Rewrite]:
    """What `convert` applies: each site's best guess that fits, larger patterns choosing first."""
    offers = [[rewrite for rewrite in site.rewrites if rewrite.by_default] for site in sites]
    ranked = sorted(filter(None, offers), key=lambda offer: -len(offer[0].replaces))
    return without_overlaps(rewrite for offer in ranked for rewrite in offer)
