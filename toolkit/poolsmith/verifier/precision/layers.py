"""The layers of a model and its lower-precision copy, whose tensors may be codes."""

from collections.abc import Collection
from dataclasses import dataclass

import onnx_ir as ir

from poolsmith.specs import Array
from poolsmith.verifier.model_under_test import ModelUnderTest, is_numpy_type
from poolsmith.verifier.pairing.counterparts import pair
from poolsmith.verifier.pairing.layers import Layer, layers_between
from poolsmith.verifier.pieces import Piece
from poolsmith.verifier.precision.casts import NARROW_FLOATS
from poolsmith.verifier.precision.codings import Coding, FloatCoding
from poolsmith.verifier.precision.outline import Outline
from poolsmith.verifier.precision.quantizers import written_coding
from poolsmith.verifier.quantized import plain_op


@dataclass(frozen=True, eq=False)
class Side(Piece):
    working: tuple[ir.Node, ...]
    """The nodes that compute, as opposed to those that round, unpack or prepare weights."""

    @property
    def main(self) -> ir.Node | None:
        """The node that the layer is known by. A layer that only rounds an input has none."""
        products = [n for n in self.working if plain_op(n) in ("Conv", "Gemm", "MatMul")]
        return next(reversed(products or self.working), self.result.producer())


@dataclass(frozen=True, eq=False)
class CodedLayer(Layer):
    a: Side
    b: Side
    codings: dict[ir.Value, Coding]
    """For the tensors between B's layers that stand for real numbers."""

    @property
    def is_alike(self) -> bool:
        """Whether both sides are built round the same operator, or only round a tensor."""
        ops_a, ops_b = ({plain_op(node) for node in side.working} for side in (self.a, self.b))
        return not ops_b or not ops_a.isdisjoint(ops_b)

    def as_stored(self, value: ir.Value, truth: Array) -> Array:
        """A's tensor as B's value can hold it."""
        return self.codings[value].round(truth) if value in self.codings else truth


def plan_layers(a: Outline, b: Outline, strays: Collection[ir.Value]) -> list[CodedLayer]:
    """`strays` are results of B that are known to have no counterpart."""
    named = _plan(a, b, _shared_names(a, b), strays)
    if _well_wired(named) == len(named):
        return named
    # A second export may give the same names to other tensors.
    return max(named, _plan(a, b, {}, strays), key=_well_wired)


def _well_wired(layers: list[CodedLayer]) -> int:
    """How many read the same tensors in both models."""
    return sum(set(layer.sources.values()) == set(layer.a.inputs) for layer in layers)


def _plan(
    a: Outline, b: Outline, guesses: dict[ir.Value, ir.Value], strays: Collection[ir.Value]
) -> list[CodedLayer]:
    counterparts, unchanged = _paired_roots(a, b, guesses)
    outputs = {value.name: value for value in a.tested.model.graph.outputs}
    in_a: dict[ir.Value, ir.Value] = {}
    codings: dict[ir.Value, Coding] = {}
    for root in b.forms:
        forms = a.stored_forms(counterparts[root]) if root in counterparts else []
        for value in b.stored_forms(root):
            other = outputs.get(value.name) if value.is_graph_output() else None
            other = other or next(iter(forms), None)
            if other is None or not a.tested.can_expose(other) or value in strays:
                continue
            if coding := _coding(b.tested, value, other):
                in_a[value], codings[value] = other, coding
            elif b.tested.can_expose(value) and _is_real(value) == _is_real(other):
                in_a[value] = other

    layers = []
    for layer in layers_between(a.tested, b.tested, in_a, unchanged):
        is_plain = len(layer.a.varying) == len(layer.b.varying) == 1
        is_same = layer.is_unchanged and is_plain and layer.b.result.dtype not in NARROW_FLOATS
        layers.append(
            CodedLayer(_side(a, layer.a), _side(b, layer.b), layer.sources, is_same, codings)
        )
    return sorted(layers, key=lambda layer: b.tested.position(layer.b.result))


def _side(outline: Outline, piece: Piece) -> Side:
    return Side(**vars(piece), working=tuple(filter(outline.computes, piece.nodes)))


def _paired_roots(
    a: Outline, b: Outline, guesses: dict[ir.Value, ir.Value]
) -> tuple[dict[ir.Value, ir.Value], set[ir.Value]]:
    """The counterparts of B's roots, and those roots whose nodes are the same as in A."""
    names_a = {root: f"A{number}" for number, root in enumerate(a.forms)}
    names_b = {root: f"B{number}" for number, root in enumerate(b.forms)}
    graph_a, graph_b = a.tested.model.graph, b.tested.model.graph
    ends = {value.name: a.root(value) for value in (*graph_a.inputs, *graph_a.outputs)}
    fixed = {b.root(v): ends[v.name] for v in (*graph_b.outputs, *graph_b.inputs) if v.name in ends}
    owners = {other: root for root, other in (*guesses.items(), *fixed.items())}
    names_b |= {root: names_a[other] for other, root in owners.items() if other in names_a}
    pairing = pair(a.model(names_a), b.model(names_b))
    roots_a, roots_b = ({name: root for root, name in n.items()} for n in (names_a, names_b))
    paired = {roots_b[str(v.name)]: roots_a[str(other.name)] for v, other in pairing.in_a.items()}
    return paired, {roots_b[str(value.name)] for value in pairing.unchanged}


def _shared_names(a: Outline, b: Outline) -> dict[ir.Value, ir.Value]:
    """Roots of B that have a form named as one in A is, apart from a quantiser's suffix."""
    named = {value.name: root for root, forms in a.forms.items() for value in forms}
    return {
        root: other
        for root, forms in b.forms.items()
        for value in forms
        if (other := named.get(str(value.name).removesuffix("_quantized")))
    }


def _coding(b: ModelUnderTest, value: ir.Value, other: ir.Value) -> Coding | None:
    if not _is_real(other) or not isinstance(value.type, ir.TensorType | None):
        return None
    if value.dtype in (ir.DataType.FLOAT, ir.DataType.DOUBLE, *NARROW_FLOATS):
        return FloatCoding(value.dtype)
    coding = written_coding(b, value)
    return coding if coding and is_numpy_type(coding.dtype) else None


def _is_real(value: ir.Value) -> bool:
    return value.dtype is None or value.dtype.is_floating_point()
