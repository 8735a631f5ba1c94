"""The SSIM map of two images, whose element-wise nodes outweigh its pools once those are fast.

AveragePool of x, y, x^2, y^2 and x * y -> Mul, Add, Sub, Div -> map
StructuralSimilarity(x, y, c1, c2) -> map

The formula has many arrangements. It is identified by evaluating it, in exact fractions, at one
arbitrary point: two different rational functions agree at almost none.
"""

import heapq
import operator
from collections.abc import Callable, Iterator
from fractions import Fraction
from itertools import product
from math import isfinite

import onnx_ir as ir

from poolsmith.graph.traversal import operands, producer
from poolsmith.rewrite.analysis.graph_analysis import GraphAnalysis
from poolsmith.rewrite.analysis.proofs import is_single, same_shape, scalar
from poolsmith.rewrite.patches import Operand, native, real, stock
from poolsmith.rewrite.patterns.anchors import Anchor, anchor_of
from poolsmith.rewrite.patterns.matchers import squared
from poolsmith.rewrite.patterns.spelling import native_attributes
from poolsmith.rewrite.reasons import Reason, Refused, require
from poolsmith.rewrite.rule import Proposal, Rule, every
from poolsmith.specs import PoolSpec

_X, _Y, _XX, _YY, _XY = (Fraction(n, 1009) for n in (104729, 130363, 15485863, 32452843, 49979687))
"""The arbitrary point: what each of the five means is taken to be."""

_ARITHMETIC: dict[str, Callable[[Fraction, Fraction], Fraction]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": operator.truediv,
    "Pow": operator.pow,
}
_EXPAND_OPSET = 8
_LEAST_RANK = 3
_MAX_NODES = 40
_MAX_BITS = 4096


def _propose(anchor: Anchor) -> Iterator[Proposal]:
    analysis, cross = anchor.analysis, producer(anchor.x, "Mul")
    if cross is None or cross.inputs[0] is cross.inputs[1]:
        return
    x, y = operands(cross)
    if x in analysis.constants or y in analysis.constants:
        return
    means = {anchor.y: _XY} | _means_of(anchor, x, _X, _XX) | _means_of(anchor, y, _Y, _YY)
    if len(set(means.values())) < 5:
        return
    results, constants = _evaluate(analysis, means)
    for c1, c2 in product(sorted(constants), repeat=2):
        if (similarity := results.get(_similarity(c1, c2))) is not None:
            inputs = *_of_one_shape(anchor, x, y), real(float(c1)), real(float(c2))
            attributes = native_attributes(anchor)
            yield Proposal({similarity: native("StructuralSimilarity", *inputs, **attributes)})
            return


def _of_one_shape(anchor: Anchor, x: ir.Value, y: ir.Value) -> tuple[Operand, Operand]:
    """The kernel does not broadcast, and two inputs' dynamic sizes may differ at run time."""
    analysis, spec = anchor.analysis, anchor.spec
    a, b = analysis.shape(x), analysis.shape(y)
    if same_shape(a, b):
        return x, y
    if (
        a is None
        or b is None
        or len(a) != len(b)
        or analysis.opset < _EXPAND_OPSET
        or not isinstance(spec, PoolSpec)
    ):
        raise Refused(Reason.BROADCAST)
    require(
        not any(
            isinstance(m, int) and isinstance(n, int) and m != n for m, n in zip(a, b, strict=True)
        ),
        Reason.BROADCAST,
    )
    # Repeating a cell leaves each mean as it was, unless padding counts in it.
    for window, m, n in zip(spec.windows, a[2:], b[2:], strict=True):
        is_padded = spec.count_include_pad and (window.pads != (0, 0) or window.stride > 1)
        require(same_shape((m,), (n,)) or not is_padded, Reason.BROADCAST)
    return stock("Expand", x, stock("Shape", y)), stock("Expand", y, stock("Shape", x))


def _similarity(c1: Fraction, c2: Fraction) -> Fraction:
    luminance = (2 * _X * _Y + c1) / (_X**2 + _Y**2 + c1)
    return luminance * (2 * (_XY - _X * _Y) + c2) / (_XX - _X**2 + _YY - _Y**2 + c2)


def _means_of(
    anchor: Anchor, image: ir.Value, mean: Fraction, mean_square: Fraction
) -> dict[ir.Value, Fraction]:
    """The pools of `image` and of its square that have the windows of `anchor`."""
    analysis = anchor.analysis
    powers = (node.outputs[0] for node in analysis.users(image, "Mul", "Pow"))
    inputs = {image: mean} | {v: mean_square for v in powers if squared(analysis, v) is image}
    return {
        pool.outputs[0]: number
        for value, number in inputs.items()
        for pool in analysis.users(value, "AveragePool")
        if not (other := anchor_of(analysis, pool)).obstacle
        and native_attributes(other) == native_attributes(anchor)
    }


def _evaluate(
    analysis: GraphAnalysis, means: dict[ir.Value, Fraction]
) -> tuple[dict[Fraction, ir.Value], set[Fraction]]:
    """What is computed from the means and constants alone, and the constants that are added."""
    known, added = dict(means), set()
    pending = sorted(
        analysis.keys[node] for mean in means for node in analysis.users(mean, *_ARITHMETIC)
    )
    while pending and len(known) < _MAX_NODES:
        node = analysis.nodes[heapq.heappop(pending)]
        result = node.outputs[0]
        a, b = (known[v] if v in known else _constant(analysis, v) for v in operands(node))
        if result in known or a is None or b is None or not _is_tame(node.op_type, a, b):
            continue
        known[result] = _ARITHMETIC[node.op_type](a, b)
        if node.op_type == "Add":
            added |= {n for v, n in zip(operands(node), (a, b), strict=True) if v not in known}
        for user in analysis.users(result, *_ARITHMETIC):
            heapq.heappush(pending, analysis.keys[user])
    return {number: value for value, number in known.items()}, added


def _constant(analysis: GraphAnalysis, value: ir.Value) -> Fraction | None:
    number = scalar(analysis, value) if is_single(analysis, value, max_rank=_LEAST_RANK) else None
    return Fraction(number) if number is not None and isfinite(number) else None


def _is_tame(op: str, a: Fraction, b: Fraction) -> bool:
    is_small = all(
        n.numerator.bit_length() + n.denominator.bit_length() < _MAX_BITS for n in (a, b)
    )
    return is_small and {"Div": b != 0, "Pow": b == 2}.get(op, True)


RULE = Rule("structural_similarity", every("AveragePool", after=["Mul"]), _propose)
