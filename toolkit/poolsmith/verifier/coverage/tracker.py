"""Aims samples at what differs between two models, and notes what they have reached."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

import onnx_ir as ir

from poolsmith.errors import PoolsmithError
from poolsmith.graph.traversal import subgraphs_of
from poolsmith.runtime.inputs import Aim, Feeds
from poolsmith.runtime.inputs.decisions import Span
from poolsmith.verifier.coverage.aiming import length_aims, usual_aims, value_aims
from poolsmith.verifier.coverage.branches import changed_branches
from poolsmith.verifier.coverage.constants import Constants
from poolsmith.verifier.coverage.dependence import Follows
from poolsmith.verifier.coverage.tables import row_targets
from poolsmith.verifier.coverage.targets import Target, scope_of
from poolsmith.verifier.coverage.trees import tree_targets
from poolsmith.verifier.judges.subgraphs import entries
from poolsmith.verifier.model_under_test import ModelUnderTest
from poolsmith.verifier.pairing.changed_weights import WeightChange
from poolsmith.verifier.result import NodeInfo
from poolsmith.verifier.walk import stream

_STRIDES = (1, 8, 320)
"""How much shorter than the input a sequence may be, where a window is laid over it."""
_MOST_LENGTHS = 4


class Coverage:
    def __init__(
        self,
        a: ModelUnderTest,
        b: ModelUnderTest,
        lookups: Mapping[ir.Node, WeightChange],
        *,
        is_rounded: bool,
    ) -> None:
        """`lookups` read tables that differ. If `is_rounded`, B computes in a narrower type."""
        self._models, self._is_rounded = {a.model.graph: a, b.model.graph: b}, is_rounded
        self._sides = [Constants(a), *([] if b.model is a.model else [Constants(b)])]
        self._targets: list[Target] = []
        self._reached: set[Target] = set()
        self._entered: set[ir.Graph] = set(self._models)
        self.rejected: set[Aim] = set()
        """The aims that A does not take, as the samples' maker reports them."""
        if len(self._sides) > 1:
            ours, theirs = self._sides
            self.add(changed_branches(ours, theirs))
            self.add(ours.differences(theirs, is_rounded=is_rounded))
            self.add(theirs.differences(ours, is_rounded=is_rounded))
            self.add(() if is_rounded else tree_targets(a.model, b.model))
            for lookup, change in () if is_rounded else lookups.items():
                self.add(row_targets(lookup, change, ours.follows))

    def add(self, targets: Iterable[Target]) -> None:
        self._targets += targets

    def aims(self) -> Iterator[Aim]:
        """Each is made only when it is asked for, and only if it is still of use."""
        by_reason: dict[str, list[Target]] = defaultdict(list)
        for target in self._targets:
            if not target.length and target not in self._reached:
                by_reason[target.what].append(target)
        yield from value_aims(by_reason)
        yield from usual_aims(self._sides, is_rounded=self._is_rounded)
        lengthy = sorted((t for t in self._targets if t.length), key=lambda t: not t.is_required)
        tried: dict[int, Aim] = {}
        for target in lengthy:
            for aim in length_aims(target, _STRIDES if target.is_required else _STRIDES[:1]):
                assert aim.length is not None
                if target in self._reached:
                    break
                if aim.length not in tried and len(tried) < _MOST_LENGTHS * (
                    1 + target.is_required
                ):
                    yield tried.setdefault(aim.length, aim)
                if tried.get(aim.length) in self.rejected:
                    self._reached.add(target)  # A does not run at that length either.

    def record(self, feeds: Feeds, blank: Iterable[ir.Value]) -> None:
        """A sample that was judged. The `blank` results of changed nodes had no data so far."""
        self._watch_for_data(blank)
        for graph, tested in self._models.items():
            with suppress(PoolsmithError):  # What cannot be seen stays unreached.
                self._watch(tested.on_cpu(), graph, feeds)

    def unreached(self) -> list[Target]:
        """One for each thing, and none from within a branch that no sample has entered."""
        visible = [target for target in self._pending() if self._is_in_sight(target)]
        return list({target.what: target for target in reversed(visible)}.values())[::-1]

    def _watch_for_data(self, values: Iterable[ir.Value]) -> None:
        known = {target.value for target in self._targets}
        for value in values:
            node, follows = value.producer(), self._sides[-1].follows[value]
            if (
                node
                and value not in known
                and follows is Follows.VALUES
                and 0 not in (value.shape or ())
            ):
                advice = "a sample that gives it some finite values to work on"
                what = f"{NodeInfo.of(node)} in B"
                self.add([Target(what, scope_of(node), value, {None: Span()}, advice=advice)])

    def _pending(self) -> list[Target]:
        return [t for t in self._targets if t.is_required and t not in self._reached]

    def _is_in_sight(self, target: Target) -> bool:
        is_body = target.value in target.scope.inputs and target.box == {None: Span()}
        outer = self._outer(target.scope) if is_body else None
        return (target.scope if outer is None else outer) in self._entered

    def _outer(self, graph: ir.Graph) -> ir.Graph | None:
        nodes = (node for main in self._models for node in main.all_nodes())
        return next((node.graph for node in nodes if graph in subgraphs_of(node)), None)

    def _watch(self, tested: ModelUnderTest, graph: ir.Graph, feeds: Feeds) -> None:
        """`tested` runs that graph of either model, or a copy of it."""
        self._entered.add(graph)
        if not (pending := self._pending()):
            return
        copy, scopes = tested.model.graph, {target.scope for target in pending}
        named = {v.name: v for v in (*copy.inputs, *(v for node in copy for v in node.outputs))}
        watched: dict[ir.Value, list[Target]] = defaultdict(list)
        for target in (target for target in pending if target.scope is graph):
            if (value := named.get(target.value.name)) and tested.can_expose(value):
                watched[value].append(target)
        for value, tensor in stream(tested, feeds, watched.keys()):
            self._reached.update(target for target in watched[value] if target.is_met_by(tensor))
        for node, own in zip(graph, copy, strict=True):
            inner = dict(zip(subgraphs_of(own), subgraphs_of(node), strict=True))
            if scopes.isdisjoint(g for each in inner.values() for g in (each, *each.subgraphs())):
                continue
            for entered, part, inputs in entries(tested, own, feeds):
                self._watch(part, inner[entered], inputs)
                if not self._pending():
                    return
