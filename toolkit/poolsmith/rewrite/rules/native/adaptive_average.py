"""Adaptive average pooling with uneven bins, which exporters unroll, becomes one node.

x -> GatherND -> Where -> hundreds of Gather and Add -> Div -> y
x -> GatherND -> ReduceMean -> y                                    x -> AdaptiveAveragePool -> y
x -> a Slice and a ReduceMean for each bin -> Concat -> y

The region is identified by what it computes. In stock operators, it is offered as the last of these
spellings along one axis at a time, which reads the input about once.
"""

from collections.abc import Iterator
from itertools import product
from math import prod

import numpy as np
import onnx_ir as ir

from poolsmith.errors import PoolsmithError
from poolsmith.graph.traversal import op_of
from poolsmith.operators import OPERATORS
from poolsmith.rewrite.analysis.graph_analysis import GraphAnalysis
from poolsmith.rewrite.analysis.proofs import same_shape
from poolsmith.rewrite.patches import Operand, integers, native, stock
from poolsmith.rewrite.patterns.anchors import Anchor
from poolsmith.rewrite.patterns.linear_maps import SELECTIONS, SUMS, LinearMap, LinearMaps
from poolsmith.rewrite.patterns.spelling import over_axes
from poolsmith.rewrite.reasons import Reason, Refused
from poolsmith.rewrite.rule import Proposal, Rule
from poolsmith.specs import Array

_LAST_NODES = ("Concat", "Div", "Mul", "ReduceMean", "Reshape", "Transpose")
_LEAST_OPSET = 11
"""The stock body gathers by a negative index."""
_MAX_PROBE_ELEMENTS = 1 << 26
_MAX_SLICES = 64
_PROBE_RANGE = 64


def _propose(anchor: Anchor) -> Iterator[Proposal]:
    analysis = anchor.analysis
    found = analysis.once(_identify)[anchor.node]
    if isinstance(found, Reason):
        raise Refused(found)
    sizes, bins = _plane(analysis, found.x), _plane(analysis, found.y)
    pool = native("AdaptiveAveragePool", found.x, *_body_tables(sizes, bins), output_size=bins)
    yield Proposal({found.y: pool})
    if sum(bins) <= _MAX_SLICES:
        yield Proposal({found.y: _by_slices(analysis, found.x, sizes, bins)}, by_default=False)


def _identify(analysis: GraphAnalysis) -> dict[ir.Node, LinearMap | Reason]:
    """By last node. The search runs backwards, so that it finds a whole region before its parts."""
    if analysis.opset < _LEAST_OPSET or not analysis.nodes_of(SELECTIONS):
        return {}
    outcomes: dict[ir.Node, LinearMap | Reason] = {}
    regions, taken = LinearMaps(analysis), set[ir.Node]()
    for node in sorted(analysis.nodes_of(_LAST_NODES), key=analysis.keys.__getitem__, reverse=True):
        y = node.outputs[0]
        if node in taken or y.dtype != ir.DataType.FLOAT or prod(_plane(analysis, y)) < 2:
            continue
        region = next((r for r in regions.ending_at(y) if _looks_like_pooling(analysis, r)), None)
        if region is None:
            continue
        if not (mismatch := _mismatch(analysis, regions, region)):
            outcomes[node] = region
            taken.update(region.nodes)
        elif node.op_type not in ("Reshape", "Transpose"):
            outcomes[node] = mismatch
    return outcomes


def _plane(analysis: GraphAnalysis, value: ir.Value) -> list[int]:
    """Its sizes after batch and channels, if there are one to three and all are fixed."""
    sizes = (analysis.shape(value) or ())[2:]
    fixed = [size for size in sizes if isinstance(size, int) and size > 0]
    return fixed if len(fixed) == len(sizes) <= 3 else []


def _looks_like_pooling(analysis: GraphAnalysis, region: LinearMap) -> bool:
    sizes, bins = _plane(analysis, region.x), _plane(analysis, region.y)
    if len(sizes) != len(bins) or sizes == bins:
        return False
    ops = {op_of(node) for node in region.nodes}
    before, after = analysis.shape(region.x) or (), analysis.shape(region.y) or ()
    return same_shape(before[:2], after[:2]) and all(ops & {*kind} for kind in (SELECTIONS, SUMS))


def _mismatch(analysis: GraphAnalysis, regions: LinearMaps, region: LinearMap) -> Reason | None:
    dims = analysis.shape(region.x) or ()
    stand_ins = {symbol: size for size, symbol in enumerate(dims[:2], start=2)}
    shape = [dim if isinstance(dim, int) else stand_ins[dim] for dim in dims]
    if prod(shape) > _MAX_PROBE_ELEMENTS:
        return Reason.TOO_LARGE_TO_PROBE
    # Small integers add up exactly in any order, so the comparison can be tight.
    probe = np.random.default_rng(0).integers(-_PROBE_RANGE, _PROBE_RANGE + 1, shape, np.int8)
    sizes, bins = _plane(analysis, region.x), _plane(analysis, region.y)
    (expected,) = OPERATORS["AdaptiveAveragePool"].evaluate({"output_size": bins}, probe)
    try:
        actual = regions.run(region, probe.astype(np.float32))
    except PoolsmithError:
        return Reason.NOT_ADAPTIVE
    rounding = 1e-6 * _PROBE_RANGE * min(1, prod(bins) / prod(sizes)) ** 0.5
    is_same = actual.shape == expected.shape and np.allclose(actual, expected, 1e-6, 4 * rounding)
    return None if is_same else Reason.NOT_ADAPTIVE


def _bins(size: int, count: int) -> list[range]:
    return [range(i * size // count, -(-(i + 1) * size // count)) for i in range(count)]


def _body_tables(sizes: list[int], bins: list[int]) -> tuple[Array, Array]:
    """Each bin's cells in the flattened plane, filled up with -1, and how many they are."""
    plane = np.arange(prod(sizes)).reshape(sizes)
    members = [plane[np.ix_(*spans)].ravel() for spans in product(*map(_bins, sizes, bins))]
    cells = np.full((len(members), max(map(len, members))), -1, np.int64)
    for row, member in zip(cells, members, strict=True):
        row[: len(member)] = member
    counts = np.array([len(member) for member in members], np.float32)
    return cells.reshape(*bins, -1), counts.reshape(bins)


def _by_slices(analysis: GraphAnalysis, x: Operand, sizes: list[int], bins: list[int]) -> Operand:
    for axis, spans in enumerate(map(_bins, sizes, bins), start=2):
        bounds = ([integers([n]) for n in (span.start, span.stop, axis)] for span in spans)
        means = [over_axes(analysis, "ReduceMean", stock("Slice", x, *b), [axis]) for b in bounds]
        x = stock("Concat", *means, axis=axis)
    return x


RULE = Rule("adaptive_average", lambda analysis: analysis.once(_identify), _propose)
