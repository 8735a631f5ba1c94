"""Cuts both models into layers: the pieces of each that lie between the same tensors."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, replace

import onnx_ir as ir

from poolsmith.verifier.model_under_test import ModelUnderTest
from poolsmith.verifier.pieces import Piece, cut


@dataclass(frozen=True, eq=False)
class Layer:
    a: Piece
    b: Piece
    sources: dict[ir.Value, ir.Value]
    """For each input of B's piece, its counterpart in A."""
    is_unchanged: bool

    @property
    def values(self) -> set[ir.Value]:
        """Those of both models at its borders."""
        return {self.a.result, self.b.result, *self.a.inputs, *self.sources, *self.sources.values()}


def layers_between(
    a: ModelUnderTest,
    b: ModelUnderTest,
    in_a: Mapping[ir.Value, ir.Value],
    unchanged: Container[ir.Value],
) -> list[Layer]:
    """One for each tensor of B that is computed and has a counterpart, in the order of `in_a`."""
    known, layers = set(in_a.values()), []
    for value, other in in_a.items():
        if value.is_graph_input():
            continue
        ours, theirs = cut(b, [value], in_a), cut(a, [other], known)
        sources = {read: in_a[read] for read in ours.inputs}
        if other in sources.values():  # B only hands the tensor on.
            theirs = replace(theirs, nodes=(), inputs=(other,), weights=())
        layers.append(Layer(theirs, ours, sources, value in unchanged))
    return layers
