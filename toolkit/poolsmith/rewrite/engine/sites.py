"""What can be done at each pooling or reduce node, and what cannot."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import onnx_ir as ir

from poolsmith.graph.native_names import CONVOLUTION, operator_name
from poolsmith.graph.shapes.symbols import in_declared_symbols
from poolsmith.graph.traversal import operands
from poolsmith.rewrite.analysis.graph_analysis import GraphAnalysis
from poolsmith.rewrite.ort_quirks.old_versions import old_deviations
from poolsmith.rewrite.ort_quirks.window_deviations import DEVIATIONS, pads_reach_kernel
from poolsmith.rewrite.patches import Patch
from poolsmith.rewrite.patterns.anchors import Anchor, name_of
from poolsmith.rewrite.reasons import Reason
from poolsmith.specs import PoolSpec, Shape, Spec


@dataclass(frozen=True, eq=False, slots=True)
class Rewrite:
    """One way to compute a site."""

    rule: str
    site: int
    """The key of its site."""
    replaces: frozenset[int]
    """The keys of the nodes that it removes."""
    operator: str | None
    """The `ai.poolsmith` operator that it calls, if any, without the prefix of its nodes."""
    attributes: Mapping[str, Any]
    by_default: bool
    """Whether it is worth applying without measuring it."""
    patch: Patch = field(repr=False)
    reads: frozenset[ir.Value] = field(repr=False)
    analysis: GraphAnalysis = field(repr=False)

    @property
    def native(self) -> bool:
        return self.operator is not None

    @property
    def nodes(self) -> list[ir.Node]:
        """The nodes that it removes, in the order in which they run."""
        return [self.analysis.nodes[key] for key in sorted(self.replaces)]

    @property
    def is_out_of_order(self) -> bool:
        """Whether its first result comes before its last input, as a region's can."""
        keys = self.analysis.keys
        first = min(keys[node] for value in self.patch if (node := value.producer()))
        return any(keys[node] > first for value in self.reads if (node := value.producer()))


@dataclass(frozen=True, slots=True)
class Refusal:
    rule: str
    reason: Reason


@dataclass(frozen=True, eq=False, slots=True)
class Site:
    """A pooling or reduce node, or the last node of a pattern that holds none."""

    key: int
    """The node's position in the model, subgraphs and inlined functions included."""
    anchor: Anchor = field(repr=False)
    rewrites: tuple[Rewrite, ...]
    """Alternatives, best guess first."""
    refusals: tuple[Refusal, ...]
    """Those that concern the node itself come first."""

    @property
    def node(self) -> ir.Node:
        return self.anchor.node

    @property
    def name(self) -> str:
        return name_of(self.node)

    @property
    def op(self) -> str:
        return operator_name(self.node.op_type)

    @property
    def spec(self) -> Spec | None:
        return self.anchor.spec

    @property
    def input_shape(self) -> Shape | None:
        return in_declared_symbols(next(map(self.anchor.analysis.shape, operands(self.node)), None))

    @property
    def output_shape(self) -> Shape | None:
        shape = self.spec.output_shape if self.spec else self.anchor.analysis.shape(self.anchor.y)
        return in_declared_symbols(shape)

    @property
    def warnings(self) -> tuple[str, ...]:
        """Where stock onnxruntime deviates from the ONNX text."""
        if self.anchor.obstacle in DEVIATIONS:
            return (str(self.anchor.obstacle),)
        if not isinstance(self.spec, PoolSpec):
            return ()
        if pads_reach_kernel(self.spec):
            return ("stock onnxruntime refuses pads as large as the kernel",)
        return old_deviations(self.spec, self.anchor.analysis.opset)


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
    """What `convert` applies: each site's best guess that fits, larger patterns choosing first.

    Convolutions go before all: they share nodes only with regions that they leave no use for.
    """
    offers = [[rewrite for rewrite in site.rewrites if rewrite.by_default] for site in sites]
    ranked = sorted(
        filter(None, offers), key=lambda o: (o[0].operator != CONVOLUTION, -len(o[0].replaces))
    )
    return without_overlaps(rewrite for offer in ranked for rewrite in offer)
