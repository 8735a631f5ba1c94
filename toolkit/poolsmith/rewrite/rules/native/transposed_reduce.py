"""A reduction reads the input of the Transpose before it, as onnxruntime's own would.

x -> Transpose -> ReduceMean -> y        x -> ReduceMean(other axes) [-> Transpose] -> y
"""

from collections.abc import Iterator
from dataclasses import replace

from poolsmith.graph.traversal import operands, producer
from poolsmith.rewrite.patches import native
from poolsmith.rewrite.patterns.anchors import Anchor
from poolsmith.rewrite.patterns.layouts import transposed
from poolsmith.rewrite.patterns.matchers import inverse, permutation, transposed_users
from poolsmith.rewrite.rule import Proposal, Rule, every
from poolsmith.specs import ReduceSpec
from poolsmith.specs.onnx import REDUCTIONS


def _propose(anchor: Anchor) -> Iterator[Proposal]:
    analysis, spec, transpose = anchor.analysis, anchor.spec, producer(anchor.x, "Transpose")
    perm = permutation(transpose)
    if transpose is None or perm is None or not isinstance(spec, ReduceSpec) or not spec.axes:
        return
    source_shape = tuple(spec.input_shape[axis] for axis in inverse(perm))
    moved = replace(spec, input_shape=source_shape, axes=tuple(perm[axis] for axis in spec.axes))
    remaining = [axis for axis in perm if spec.keepdims or axis not in moved.axes]
    perm_after = [sorted(remaining).index(axis) for axis in remaining]
    reduced = native(
        anchor.node.op_type,
        operands(transpose)[0],
        axes=list(moved.axes),
        keepdims=int(spec.keepdims),
    ).giving(anchor.dtype, moved.output_shape)
    goes_back = transposed_users(analysis, anchor.y, inverse(perm_after))
    patch = {anchor.y: transposed(reduced, perm_after)} | dict.fromkeys(goes_back, reduced)
    yield Proposal(patch, by_default=analysis.use_count(anchor.x) == 1)


RULE = Rule("transposed_reduce", every(*REDUCTIONS, after=["Transpose"]), _propose)
