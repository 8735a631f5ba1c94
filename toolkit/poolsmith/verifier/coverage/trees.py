"""The rows on which two ensembles of decision trees would part."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, zip_longest
from math import isclose, nan
from typing import Any

import numpy as np
import onnx_ir as ir

from poolsmith.graph import attributes_of
from poolsmith.runtime.inputs.spans import Span
from poolsmith.verifier.coverage.targets import Box, Target, scope_of
from poolsmith.verifier.result import NodeInfo

_MODES = ("BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ")
"""In the order of TreeEnsemble's numbers for them. Its next one tests for membership of a set."""
_ROUNDING = 1e-6
_MOST_PARTINGS = 256


@dataclass(eq=False)
class _Node:
    """A leaf has no children."""

    feature: int = 0
    mode: str = ""
    threshold: float = 0.0
    takes_missing: bool = False
    children: Sequence["_Node"] = ()
    """The true side and the false one."""
    votes: list[tuple[Hashable, float]] = field(default_factory=list)

    @property
    def sides(self) -> tuple[Span, Span]:
        below, above = Span(high=self.threshold), Span(low=self.threshold)
        if self.mode in _MODES[:4]:
            return (below, above) if self.mode in _MODES[:2] else (above, below)
        equal = Span.at(self.threshold)
        return (Span(), equal) if self.mode == "BRANCH_NEQ" else (equal, Span())

    def tests_like(self, other: "_Node") -> bool:
        is_close = isclose(self.threshold, other.threshold, rel_tol=_ROUNDING)
        return is_close and (self.feature, self.mode) == (other.feature, other.mode)


def is_ensemble(node: ir.Node) -> bool:
    return node.op_type.startswith("TreeEnsemble")


def tree_targets(a: ir.Model, b: ir.Model) -> Iterator[Target]:
    """Ensembles are paired in their order."""
    ours, theirs = (filter(is_ensemble, model.graph.all_nodes()) for model in (a, b))
    for one, other in zip(ours, theirs, strict=False):
        what = f"the part of {NodeInfo.of(other)} that differs"
        for box in islice(_partings(one, other), _MOST_PARTINGS):
            if one.inputs[0] is not None:
                yield Target(what, scope_of(one), one.inputs[0], box)


def leaves(ensemble: ir.Node) -> Iterator[Box]:
    """For each leaf, the rows that end in it."""
    pending: list[tuple[_Node, Box]] = [(root, {}) for root in reversed(_roots(ensemble))]
    while pending:
        node, box = pending.pop()
        yield from () if node.children else [box]
        for child, side in zip(node.children, node.sides, strict=False):
            pending += ((child, inner) for inner in _within(box, (node.feature, side)))


def _partings(a: ir.Node, b: ir.Node) -> Iterator[Box]:
    """Walks each tree of `a` beside that of `b`, up to the first nodes that differ."""
    roots = zip_longest(_roots(a), _roots(b), fillvalue=_Node())
    pending: list[tuple[_Node, _Node, Box]] = [(one, other, {}) for one, other in roots]
    while pending:
        one, other, box = pending.pop()
        if not one.children or not other.children:
            yield from [box] if one.children or other.children or _votes_differ(one, other) else ()
            continue
        if one.takes_missing != other.takes_missing:
            yield {**box, one.feature: Span.at(nan)}
        if one.tests_like(other):
            for ours, theirs, side in zip(one.children, other.children, one.sides, strict=True):
                pending += ((ours, theirs, inner) for inner in _within(box, (one.feature, side)))
            continue
        for side, opposite in zip(one.sides, other.sides[::-1], strict=True):
            yield from _within(box, (one.feature, side), (other.feature, opposite))
        if one.mode != other.mode:
            yield from _within(box, (one.feature, Span.at(one.threshold)))


def _votes_differ(one: _Node, other: _Node) -> bool:
    ours, theirs = dict(one.votes), dict(other.votes)
    return not all(
        isclose(ours.get(key, 0), theirs.get(key, 0), rel_tol=_ROUNDING) for key in ours | theirs
    )


def _within(box: Box, *tests: tuple[int, Span]) -> Iterator[Box]:
    """The part of the box that passes the tests, if there is one."""
    inner = dict(box)
    for feature, span in tests:
        before = inner.get(feature, Span())
        points = [each for each in (span, before) if each.low == each.high]
        both = Span(max(before.low, span.low), min(before.high, span.high))
        inner[feature] = both = points[0] if points else both
        if not all(each.holds(np.asarray(both.middle)) for each in (span, before)):
            return
    yield inner


def _roots(ensemble: ir.Node) -> list[_Node]:
    given: dict[str, Any] = {
        name.removesuffix("_as_tensor"): np.ravel(value).tolist()
        for name, value in attributes_of(ensemble).items()
    }
    modes = [m if isinstance(m, str) else (*_MODES, "")[m] for m in given["nodes_modes"]]
    thresholds = given.get("nodes_values") or given["nodes_splits"]
    missing = given.get("nodes_missing_value_tracks_true") or [0] * len(modes)
    nodes = list(map(_Node, given["nodes_featureids"], modes, thresholds, map(bool, missing)))
    sides = given["nodes_truenodeids"], given["nodes_falsenodeids"]
    if "tree_roots" in given:
        ends = [
            _Node(votes=[v])
            for v in zip(given["leaf_targetids"], given["leaf_weights"], strict=True)
        ]
        is_end = given["nodes_trueleafs"], given["nodes_falseleafs"]
        for at, node in enumerate(nodes):
            node.children = [
                (ends if is_end[side][at] else nodes)[sides[side][at]] for side in (0, 1)
            ]
        return [nodes[root] for root in given["tree_roots"]]

    by_id = dict(
        zip(zip(given["nodes_treeids"], given["nodes_nodeids"], strict=True), nodes, strict=True)
    )
    for at, ((tree, _), node) in enumerate(by_id.items()):
        node.children = [] if node.mode == "LEAF" else [by_id[tree, side[at]] for side in sides]
    kind = "class" if "class_ids" in given else "target"
    votes = (given.get(f"{kind}_{name}", ()) for name in ("treeids", "nodeids", "ids", "weights"))
    for tree, leaf, target, weight in zip(*votes, strict=False):
        by_id[tree, leaf].votes.append((target, weight))
    inner = {child for node in nodes for child in node.children}
    return [node for node in nodes if node not in inner]
