"""Runs each of our nodes alone, on the inputs that it really receives, and checks its kernel.

Most operators have a reference of their own, written from the ONNX text. One that stands for some
of the source's nodes, such as a region, is held to those nodes: they are the body in its file.
"""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import onnx_ir as ir

from poolsmith.errors import PoolsmithError
from poolsmith.graph import attributes_of
from poolsmith.graph.native_names import REGION_SLOTS, operator_name
from poolsmith.operators import OPERATORS, has_kernel, operator_of
from poolsmith.runtime.inputs import Feeds
from poolsmith.runtime.single_node import kernel_in, run_operator
from poolsmith.specs import Array
from poolsmith.verifier.arbiter.float64 import Float64
from poolsmith.verifier.arbiter.ruling import Arbiter
from poolsmith.verifier.compare.outputs import Outputs, named_outputs
from poolsmith.verifier.compare.tensors import Comparison, compare, is_float
from poolsmith.verifier.explain.mismatch import measure
from poolsmith.verifier.findings import Finding, Kind
from poolsmith.verifier.judges.subgraphs import first_entry
from poolsmith.verifier.model_under_test import ModelUnderTest, named_outputs_of
from poolsmith.verifier.pieces import Piece, Tensors, cut
from poolsmith.verifier.result import Culprit, NodeInfo, SiteCheck
from poolsmith.verifier.walk import walk


class KernelJudge:
    def __init__(self, tested: ModelUnderTest) -> None:
        self._tested, self._float64 = tested, Float64(tested)
        self._kernels: dict[Hashable, str] = {}

    def examine(self, feeds: Feeds, *, repeats: bool) -> Iterator[Finding]:
        """Without `repeats`, only the first among nodes with the same attributes and shapes."""
        tested = self._tested
        nodes = [node for node in tested.model.graph if any(map(has_kernel, tested.within(node)))]
        if not repeats:
            firsts = {_likeness(node): node for node in reversed(nodes)}.values()
            nodes = sorted(firsts, key=tested.positions.__getitem__)
        exposed = {*filter(tested.can_expose, tested.variables), *tested.fed(feeds)}
        pieces = [cut(tested, named_outputs_of(node), exposed) for node in nodes]
        for piece, held in walk(tested, feeds, {p: p.inputs for p in pieces}, deployed=True):
            node = piece.nodes[-1]
            if has_kernel(node):
                yield self._check(piece, held)
            elif exposed.issuperset(tested.variables.intersection(tested.reads[node])):
                # A subgraph that cannot run on its own leaves its nodes counted as unconfirmed.
                with suppress(PoolsmithError):
                    if entry := first_entry(tested, node, _operands(piece, held)):
                        inner = KernelJudge(entry[0]).examine(entry[1], repeats=repeats)
                        yield from (replace(finding, value=node.outputs[0]) for finding in inner)

    def _check(self, piece: Piece, tensors: Tensors) -> Finding:
        native = _run_kernel(piece, tensors)
        body = _run_body(piece, tensors)
        ways = _Ways(piece, tensors, Arbiter(self._float64, piece, tensors), native, body)
        check = SiteCheck(
            self._tested.label,
            NodeInfo.of(ways.node),
            self._kernel(piece, tensors) if native else None,
            None,
            None,
        )
        has_reference = operator_name(ways.node.op_type) in OPERATORS
        return _by_reference(ways, check) if has_reference else _by_source(ways, check)

    def _kernel(self, piece: Piece, tensors: Tensors) -> str:
        inputs = {str(value.name): tensors[value] for value in piece.inputs}
        key = _likeness(piece.nodes[-1]), tuple((x.dtype, x.shape) for x in inputs.values())
        if key not in self._kernels:
            _drop_bodies(model := piece.as_model(tensors))
            try:
                self._kernels[key] = kernel_in(model, inputs)
            except PoolsmithError:
                self._kernels[key] = "none needed"  # For an empty tensor.
        return self._kernels[key]


@dataclass(frozen=True)
class _Ways:
    """One node's results by its kernel and by its body, where those could run."""

    piece: Piece
    tensors: Tensors
    arbiter: Arbiter
    native: Sequence[Array] | None
    body: Sequence[Array] | None

    @property
    def node(self) -> ir.Node:
        return self.piece.nodes[-1]

    @cached_property
    def operands(self) -> list[Array]:
        known = _operands(self.piece, self.tensors)
        return [known[value] for value in self.node.inputs if value is not None]

    @cached_property
    def defined(self) -> Outputs:
        """By the operator's reference, or by a region's program."""
        operator = operator_of(self.node)
        assert operator is not None
        results = operator.evaluate(attributes_of(self.node), *self.operands)
        return {(v.name, ""): x for v, x in zip(self.node.outputs, results, strict=False) if v.name}

    def named(self, results: Sequence[Array]) -> Outputs:
        return named_outputs(self.piece.outputs, results)

    def worst(self, right: Outputs, results: Sequence[Array], *, excusing: bool) -> Comparison:
        """If `excusing`, a result agrees that is as near the right one as rounding lets it be."""
        found = []
        body = self.body
        witnesses = [lambda: self.named(body)] if body and results is not body else []
        for key, actual in self.named(results).items():
            with np.errstate(over="ignore"):
                each = compare(right[key].astype(actual.dtype), actual)
            if excusing and each.is_finite and not each.agrees:
                is_excused = self.arbiter.excuses(key, actual, (), witnesses, each.expected)
                each = replace(each, excess=1) if is_excused else each
            found.append(each)
        return max(found, key=lambda each: (each.loses_finite, each.excess))

    def agree(self, right: Outputs, results: Sequence[Array] | None) -> bool:
        return bool(right and results and self.worst(right, results, excusing=False).agrees)

    def read(self, special: np.ufunc) -> bool:
        return any(is_float(array) and special(array).any() for array in self.operands)


def _by_reference(ways: _Ways, check: SiteCheck) -> Finding:
    native, body, node = ways.native, ways.body, ways.node
    by_kernel = ways.worst(ways.defined, native, excusing=True) if native else None
    by_body = ways.worst(ways.defined, body, excusing=True) if body else None
    errors = [found.max_error if found else None for found in (by_kernel, by_body)]
    check = replace(check, native_error=errors[0], body_error=errors[1])
    if by_kernel and not by_kernel.agrees:
        is_like_body = body and ways.agree(ways.named(body), native)
        return _off(ways, check, Culprit.REFERENCE if is_like_body else Culprit.KERNEL, by_kernel)
    if not body or not by_body or by_body.agrees:
        return Finding(Kind.SOUND, ways.piece.result, figure=check)
    opset = ways.piece.tested.model.opset_imports[""]
    ours = run_operator(
        node.op_type, attributes_of(node), *ways.operands, native=False, opset=opset
    )
    # A body that is ours, or that is right in float64, can be off only through stock's kernels.
    is_stock = ways.agree(ways.named(body), ours[: len(body)]) or ways.agree(
        ways.arbiter.exact, native
    )
    return _off(ways, check, Culprit.STOCK if is_stock else Culprit.BODY, by_body)


def _by_source(ways: _Ways, check: SiteCheck) -> Finding:
    """The kernel must give what the body does, or else what the body does in float64."""
    native, body = ways.native, ways.body
    check = replace(check, body_error=0.0 if body else None)
    if not native or not body:
        return Finding(Kind.SOUND, ways.piece.result, figure=check)
    found = ways.worst(ways.named(body), native, excusing=False)
    check = replace(check, native_error=found.max_error)
    if found.agrees:
        return Finding(Kind.SOUND, ways.piece.result, figure=check)
    if not found.loses_finite and (exact := ways.arbiter.exact):
        found, by_body = (ways.worst(exact, results, excusing=True) for results in (native, body))
        check = replace(check, native_error=found.max_error, body_error=by_body.max_error)
        if found.agrees and by_body.agrees:
            return Finding(Kind.SOUND, ways.piece.result, figure=check)
        if found.agrees:
            return _off(ways, check, Culprit.STOCK, by_body)
    # A region's program says who is to blame, never what is right.
    if (
        ways.node.op_type not in REGION_SLOTS
        or not ways.worst(ways.defined, native, excusing=True).agrees
    ):
        return _off(ways, check, Culprit.KERNEL, found)
    by_body = ways.worst(ways.named(native), body, excusing=False)
    meets_infinity = ways.read(np.isinf) and not found.is_finite and not found.loses_finite
    is_stock = ways.read(np.isnan) or meets_infinity
    return _off(ways, check, Culprit.STOCK if is_stock else Culprit.BODY, by_body)


def _off(ways: _Ways, check: SiteCheck, culprit: Culprit, found: Comparison) -> Finding:
    """`found` sets the culprit's result beside the right one."""
    node, where = ways.node, f"{check.model}'s {check.node}"
    kind, blame = Kind.FAULT, f"At {where}, {culprit} is off."
    if culprit is Culprit.STOCK:
        is_sum = is_float(found.expected) and found.is_finite
        if is_sum and "kernel_shape" not in node.attributes:
            kind, how = Kind.DRIFT, "loses digits in a long sum"
        else:
            kind = Kind.DROPPED_NAN if ways.read(np.isnan) else Kind.DEPARTURE
            how = "departs from the ONNX text"
        blame = f"Stock onnxruntime is off: it {how}, while {where} matches the reference."
    elif culprit is Culprit.REFERENCE:
        kind = Kind.UNDONE
    elif culprit is Culprit.BODY and node.op_type in REGION_SLOTS:
        blame = f"At {where}, the program and {culprit} compute different things."
    mismatch = measure(str(ways.piece.result.name), None, node, found)
    mismatch = replace(mismatch, problem=found.problem("the reference", culprit), blame=blame)
    return Finding(kind, ways.piece.result, mismatch, replace(check, culprit=culprit), blame)


def _run_kernel(piece: Piece, tensors: Tensors) -> list[Array] | None:
    """With the bodies removed, nothing but the kernel can have run."""
    try:
        return piece.run(tensors, deployed=True, edit=_drop_bodies)
    except PoolsmithError:
        return None


def _run_body(piece: Piece, tensors: Tensors) -> list[Array] | None:
    try:
        return piece.run(tensors) if piece.tested.has_bodies else None
    except PoolsmithError:
        return None


def _drop_bodies(model: ir.Model) -> None:
    for key in [key for key, function in model.functions.items() if has_kernel(function)]:
        del model.functions[key]


def _operands(piece: Piece, tensors: Tensors) -> Tensors:
    """All that the piece's last node reads, constants included."""

    def tensor(value: ir.Value) -> Array:
        if (stored := ir.convenience.get_const_tensor(value)) is not None:
            return stored.numpy()
        return cut(piece.tested, [value], tensors).run(tensors, deployed=True)[0]

    reads = piece.tested.reads[piece.nodes[-1]]
    return {value: tensors[value] if value in tensors else tensor(value) for value in reads}


def _likeness(node: ir.Node) -> Hashable:
    if not has_kernel(node):
        return node
    inputs = tuple((value.dtype, str(value.shape)) for value in node.inputs if value)
    return node.op_type, repr(attributes_of(node)), inputs
