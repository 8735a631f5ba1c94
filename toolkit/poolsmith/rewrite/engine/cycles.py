"""Finds rewrites that cannot be applied, because the graph would get a cycle."""

from collections.abc import Collection
from graphlib import CycleError, TopologicalSorter

import onnx_ir as ir

from poolsmith.graph.traversal import nodes_in, operands
from poolsmith.rewrite.engine.sites import Rewrite


def closing_cycles(rewrites: Collection[Rewrite]) -> set[Rewrite]:
    """Without these, the others can be applied together. None of them may overlap."""
    kept = list(rewrites)
    while any(rewrite.is_out_of_order for rewrite in kept) and (cycle := _cycle(kept)):
        kept.remove(cycle[0])
    return set(rewrites).difference(kept)


def _cycle(rewrites: list[Rewrite]) -> list[Rewrite]:
    """Those on one cycle of the graph in which each rewrite is one node."""
    makers = {value: rewrite for rewrite in rewrites for value in rewrite.patch}
    reads: dict[ir.Node | Rewrite, Collection[ir.Value]] = {r: r.reads for r in rewrites}
    for node in rewrites[0].analysis.nodes:
        reads[node] = [value for inner in nodes_in([node]) for value in operands(inner)]
    sources = {reader: [makers.get(x) or x.producer() for x in xs] for reader, xs in reads.items()}
    try:
        TopologicalSorter(sources).prepare()
    except CycleError as error:
        return [each for each in error.args[1] if isinstance(each, Rewrite)]
    return []
