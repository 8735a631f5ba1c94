"""Regions that only move, mask, add and scale the cells of one tensor, by constant amounts.

Such a region is a fixed linear map. Two of those that agree on a random input are the same map, so
it can be identified by running it once, however an exporter chose to spell it.
"""

import heapq
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from poolsmith.graph.traversal import op_of, operands
from poolsmith.rewrite.analysis.graph_analysis import GraphAnalysis
from poolsmith.rewrite.patterns.matchers import VIEWS
from poolsmith.runtime.sessions import open_session, run
from poolsmith.specs import Array

SELECTIONS = ("Gather", "GatherND", "Slice", "Split")
SUMS = ("Add", "AveragePool", "GlobalAveragePool", "ReduceMean", "ReduceSum", "Sum")
_ONE_INPUT = {*VIEWS, *SELECTIONS, *SUMS, "Div", "Transpose"} - {"Add", "Sum"}
_MAX_VISITS = 16
"""How many regions may be traced through one node. It keeps the search linear in the graph."""


@dataclass(frozen=True)
class LinearMap:
    x: ir.Value
    y: ir.Value
    nodes: tuple[ir.Node, ...]
    """In the order in which they run."""


class LinearMaps:
    def __init__(self, analysis: GraphAnalysis) -> None:
        self._facts = analysis
        self._visits: Counter[ir.Node] = Counter()

    def ending_at(self, y: ir.Value) -> Iterator[LinearMap]:
        """From the smallest up: one for each value that every path to `y` passes through."""
        keys = self._facts.keys
        nodes: list[ir.Node] = []
        frontier, seen = [(0, 0, y)], {y}
        while True:
            node = heapq.heappop(frontier)[-1].producer()
            if node is None or self._visits[node] >= _MAX_VISITS or not self._is_linear(node):
                return
            if not nodes or nodes[-1] is not node:  # A Split is reached once for each output.
                self._visits[node] += 1
                nodes.append(node)
            for value in self._data(node):
                if value not in seen:
                    seen.add(value)
                    source = value.producer()
                    heapq.heappush(frontier, (-keys[source] if source else 1, len(seen), value))
            if not frontier:
                return
            if len(frontier) == 1:
                yield LinearMap(frontier[0][-1], y, tuple(reversed(nodes)))

    def run(self, region: LinearMap, x: Array) -> Array:
        """On stock operators. Raises a PoolsmithError if onnxruntime cannot."""
        probe = ir.val("x", ir.DataType.FLOAT, ir.Shape(x.shape))
        twins: dict[ir.Value | None, ir.Value | None] = {region.x: probe, None: None}
        nodes = []
        for node in region.nodes:
            for value in (value for value in node.inputs if value not in twins):
                array = ir.tensor(np.asarray(self._facts.constant(value)))
                nodes.append(ir.node("Constant", [], {"value": array}))
                twins[value] = nodes[-1].outputs[0]
            inputs, count = [twins[value] for value in node.inputs], len(node.outputs)
            nodes.append(ir.node(node.op_type, inputs, node.attributes, num_outputs=count))
            twins.update(zip(node.outputs, nodes[-1].outputs, strict=True))
        result = nodes[-1].outputs[0]
        graph = ir.Graph([probe], [result], nodes=nodes, opset_imports={"": self._facts.opset})
        session = open_session(ir.Model(graph, ir_version=8), library=False, optimize=False)
        y: Array = run(session, {"x": x})[0]
        return y

    def _data(self, node: ir.Node) -> list[ir.Value]:
        return [value for value in operands(node) if value not in self._facts.constants]

    def _is_linear(self, node: ir.Node) -> bool:
        op, data = op_of(node), self._data(node)
        constants = [self._facts.constant(v) for v in operands(node) if v not in data]
        arrays = [array for array in constants if array is not None]
        if len(arrays) < len(constants):
            return False
        if op in _ONE_INPUT:
            return data == [node.inputs[0]]
        if op == "Where":
            return node.inputs[0] not in data and not any(array.any() for array in arrays[1:])
        if op in ("Add", "Concat", "Sum"):
            return not any(array.any() for array in arrays)
        return op == "Mul" and len(data) == 1
