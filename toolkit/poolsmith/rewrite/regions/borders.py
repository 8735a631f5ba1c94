"""What joins the nodes of a region, and which views at its border belong to it."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import onnx_ir as ir

from poolsmith.graph.traversal import op_of, operands
from poolsmith.rewrite.analysis.graph_analysis import GraphAnalysis
from poolsmith.rewrite.patterns.matchers import inverse, permutation
from poolsmith.rewrite.regions.codes import dequantizer
from poolsmith.rewrite.regions.operands import measured
from poolsmith.rewrite.regions.views import VIEWS


def sources_of(node: ir.Node) -> list[ir.Node]:
    """The nodes that it reads. A region copies a Shape or a DequantizeLinear, so it sees past."""
    values = (measured(value) or value for value in operands(node))
    values = (operands(d)[0] if (d := dequantizer(value)) else value for value in values)
    return [source for value in values if (source := value.producer())]


def components(nodes: Sequence[ir.Node]) -> Collection[list[ir.Node]]:
    leaders = {node: node for node in nodes}

    def leader(node: ir.Node) -> ir.Node:
        while leaders[node] is not node:
            leaders[node] = leaders[leaders[node]]
            node = leaders[node]
        return node

    for node in nodes:
        for source in filter(leaders.__contains__, sources_of(node)):
            leaders[leader(node)] = leader(source)
    groups = defaultdict(list)
    for node in nodes:
        groups[leader(node)].append(node)
    return groups.values()


def without_loose_views(analysis: GraphAnalysis, nodes: Sequence[ir.Node]) -> list[ir.Node]:
    """A view between two computations stays. One at the border stays only if it is free."""
    computing = {node for node in nodes if op_of(node) not in VIEWS}
    fed, feeding = set(computing), set(computing)
    for node in nodes:
        if not fed.isdisjoint(sources_of(node)):
            fed.add(node)
    for node in reversed(nodes):
        if node in feeding:
            feeding.update(sources_of(node))
    kept = fed & feeding
    perms = [permutation(node) for node in nodes if node.op_type == "Transpose"]

    for node in reversed(nodes):
        y = node.outputs[0]
        is_private = kept.issuperset(y.consumers()) and not y.is_graph_output()
        if node in feeding and is_private and _moves_whole_rows(node, perms):
            kept.add(node)
    for node in (node for node in nodes if node not in feeding):
        x = operands(node)[0]
        is_private = x.producer() in kept and analysis.use_count(x) == 1
        # Sizes that come from a view which stays outside would lead out of the region and back in.
        is_closed = kept.issuperset(fed.intersection(sources_of(node)))
        if is_private and is_closed and node.op_type != "Expand" and _moves_whole_rows(node, perms):
            kept.add(node)
    return [node for node in nodes if node in kept]


def _moves_whole_rows(view: ir.Node, perms: Sequence[list[int] | None]) -> bool:
    """onnxruntime folds any other into a product or a reorder. A pair that cancels is ours."""
    if view.op_type != "Transpose":
        return True
    perm = permutation(view)
    if perm is None:
        return False
    return perm[-1] == len(perm) - 1 or perms.count(inverse(perm)) > (perm == inverse(perm))
