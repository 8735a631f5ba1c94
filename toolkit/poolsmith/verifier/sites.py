"""Checks each of our nodes alone: its kernel and its stock body against the reference."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf

import numpy as np
import onnx_ir as ir

from poolsmith.errors import PoolsmithError
from poolsmith.graph import attributes_of
from poolsmith.operators import DOMAIN, OPERATORS
from poolsmith.runtime.single_node import kernel_name, run_operator
from poolsmith.specs import Array
from poolsmith.verifier.comparison import Comparison, compare, is_float
from poolsmith.verifier.inputs import Feeds
from poolsmith.verifier.result import Culprit, NodeInfo, SiteCheck
from poolsmith.verifier.rounding import output_scale_index, rounding_slack
from poolsmith.verifier.streaming import stream
from poolsmith.verifier.subject import Region, Subject, Tensors, by_name, is_native


@dataclass(frozen=True)
class Finding:
    node: ir.Node
    check: SiteCheck
    comparison: Comparison | None = None
    """If something is off: the right tensor, and the culprit's."""
    reads_nan: bool = False

    @property
    def is_fault(self) -> bool:
        return self.check.culprit in (Culprit.KERNEL, Culprit.BODY)

    @property
    def is_drift(self) -> bool:
        """Stock loses digits in a long sum, which is still only rounding."""
        return (
            self.check.culprit is Culprit.STOCK
            and self.comparison is not None
            and is_float(self.comparison.expected)
            and self.comparison.max_error < inf
            and "kernel_shape" not in self.node.attributes
            and not self.reads_nan
        )

    @property
    def is_departure(self) -> bool:
        """Stock computes something else than the ONNX text says."""
        return self.check.culprit is Culprit.STOCK and not self.is_drift

    @property
    def blame(self) -> str:
        check = self.check
        node = f"{check.model}'s {check.node}"
        if check.culprit is not Culprit.STOCK:
            return f"At {node}, {check.culprit} is off."
        how = "loses digits in a long sum" if self.is_drift else "departs from the ONNX text"
        return f"Stock onnxruntime is off: it {how}, while {node} matches the reference."


class SiteTally:
    """The checks of both models' nodes on all samples so far."""

    def __init__(self, *subjects: Subject) -> None:
        self._checkers = [SiteChecker(subject) for subject in subjects]
        self._worst: dict[ir.Node, Finding] = {}

    def check(self, feeds: Feeds, *, repeats: bool) -> list[Finding]:
        """The findings in which something is off."""
        off = []
        for checker in self._checkers:
            for finding in checker.check(feeds, repeats=repeats):
                before = self._worst.get(finding.node, finding)
                self._worst[finding.node] = max(before, finding, key=_badness)
                off += [finding] if finding.check.culprit else []
        return off

    @property
    def checks(self) -> tuple[SiteCheck, ...]:
        return tuple(finding.check for finding in self._worst.values())

    @property
    def all_ran(self) -> bool:
        right = all(check.kernel and not check.culprit for check in self.checks)
        return right and not any(checker.nested for checker in self._checkers)

    @property
    def notes(self) -> Iterator[str]:
        blames = {finding.check.culprit: finding.blame for finding in self._worst.values()}
        yield from (blame for culprit, blame in blames.items() if culprit)
        if unconfirmed := [check for check in self.checks if not check.kernel]:
            first = unconfirmed[0]
            yield (
                f"No native kernel was confirmed for {len(unconfirmed)} of the nodes, such as "
                f"{first.model}'s {first.node}: only its stock body ran."
            )
        if any(checker.nested for checker in self._checkers):
            yield "Native nodes in subgraphs and functions were checked through the outputs only."


class SiteChecker:
    """Checks the nodes of one model's main graph."""

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        nodes = [
            node for node in subject.model.graph if is_native(node) and node.op_type in OPERATORS
        ]
        exposed = set(filter(subject.can_expose, subject.variables))
        self.regions = {node: subject.region(_used_outputs(node), exposed) for node in nodes}
        self.nested = any(
            is_native(inner) and inner is not node
            for node in subject.model.graph
            for inner in subject.within(node)
        )
        self._kernels: dict[Hashable, str | None] = {}

    def check(self, feeds: Feeds, *, repeats: bool) -> Iterator[Finding]:
        """Without `repeats`, only the first of nodes with the same attributes and shapes."""
        regions = self.regions
        if not repeats:
            regions = dict({_likeness(n): (n, regions[n]) for n in reversed(regions)}.values())
        pending = sorted(regions, key=self.subject.positions.__getitem__, reverse=True)
        unread = Counter(value for region in regions.values() for value in region.inputs)
        arrivals = stream(self.subject, feeds, set(unread), native=True)
        tensors: dict[ir.Value, Array] = {}
        while pending:
            region = regions[pending[-1]]
            if not all(value in tensors for value in region.inputs):
                tensors.update([next(arrivals)])
                continue
            yield self._check(pending.pop(), region, tensors)
            unread.subtract(region.inputs)
            tensors = {value: tensor for value, tensor in tensors.items() if unread[value]}

    def _check(self, node: ir.Node, region: Region, tensors: Tensors) -> Finding:
        check = SiteCheck(self.subject.label, NodeInfo.of(node), None, None, None)
        native, body = self._run_kernels(region, tensors), self._run_bodies(region, tensors)
        arrays = self._inputs(node, tensors)
        reference = _Reference(node, arrays)
        by_kernel, by_body = reference.worst(native), reference.worst(body)
        check = replace(
            check,
            kernel=self._kernel(node, arrays) if native else None,
            native_error=by_kernel.max_error if by_kernel else None,
            body_error=by_body.max_error if by_body else None,
        )
        if by_kernel and not by_kernel.agrees:
            culprit = Culprit.REFERENCE if _alike(native, body) else Culprit.KERNEL
            return Finding(node, replace(check, culprit=culprit), by_kernel)
        if by_body and not by_body.agrees:
            culprit = Culprit.STOCK if _alike(body, self._run_stock(node, arrays)) else Culprit.BODY
            reads_nan = any(is_float(array) and np.isnan(array).any() for array in arrays)
            return Finding(node, replace(check, culprit=culprit), by_body, reads_nan)
        return Finding(node, check)

    def _run_kernels(self, region: Region, tensors: Tensors) -> list[Array] | None:
        """With the bodies removed, nothing but the kernel can have run."""
        model = self.subject.extract(region, tensors)
        for key in [key for key in model.functions if key[0] == DOMAIN]:
            del model.functions[key]
        try:
            runner = self.subject.open(model, native=True)
        except PoolsmithError:
            return None
        return runner(by_name(region.inputs, tensors))

    def _run_bodies(self, region: Region, tensors: Tensors) -> list[Array] | None:
        if not self.subject.has_bodies:
            return None
        try:
            return self.subject.compute(region, tensors, native=False)
        except PoolsmithError:
            return None

    def _run_stock(self, node: ir.Node, arrays: Sequence[Array]) -> Sequence[Array]:
        """The body as poolsmith writes it, whatever the file holds."""
        opset = self.subject.model.opset_imports[""]
        return run_operator(node.op_type, attributes_of(node), *arrays, native=False, opset=opset)

    def _inputs(self, node: ir.Node, tensors: Tensors) -> list[Array]:
        def tensor(value: ir.Value) -> Array:
            if value in tensors:
                return tensors[value]
            if (stored := ir.convenience.get_const_tensor(value)) is not None:
                return stored.numpy()
            region = self.subject.region([value], tensors)
            return self.subject.compute(region, tensors, native=True)[0]

        return [tensor(value) for value in node.inputs if value is not None]

    def _kernel(self, node: ir.Node, arrays: Sequence[Array]) -> str | None:
        inputs = tuple((ir.DataType.from_numpy(array.dtype), array.shape) for array in arrays)
        if (key := (_likeness(node), inputs)) not in self._kernels:
            try:
                self._kernels[key] = kernel_name(node.op_type, attributes_of(node), inputs)
            except PoolsmithError:
                self._kernels[key] = "unnamed"
        return self._kernels[key]


class _Reference:
    def __init__(self, node: ir.Node, arrays: Sequence[Array]) -> None:
        self._node = node
        self._arrays = arrays
        self._outputs = self._evaluate({}, 1)

    def worst(self, results: Sequence[Array] | None) -> Comparison | None:
        if results is None:
            return None
        indices = (self._node.outputs.index(value) for value in _used_outputs(self._node))
        return max(map(self._compare, indices, results), key=lambda found: found.excess)

    def _compare(self, index: int, actual: Array) -> Comparison:
        with np.errstate(over="ignore"):
            expected = self._outputs[index].astype(actual.dtype)
        comparison = compare(expected, actual)
        if comparison.agrees or comparison.wrong is None:
            return comparison
        slack = rounding_slack(
            self._outputs[index],
            {0: self._arrays[0]},
            lambda moved, nudge: self._evaluate(moved, nudge)[index],
            quantizes=output_scale_index(self._node) is not None,
        )
        return compare(expected, actual, slack=slack)

    def _evaluate(self, moved: Mapping[int, Array], nudge: float) -> tuple[Array, ...]:
        arrays = [moved.get(index, array) for index, array in enumerate(self._arrays)]
        if (scale := output_scale_index(self._node)) is not None:
            arrays[scale] = arrays[scale] * nudge
        return OPERATORS[self._node.op_type].evaluate(attributes_of(self._node), *arrays)


def _alike(one: Sequence[Array] | None, other: Sequence[Array] | None) -> bool:
    if one is None or other is None:
        return False
    return all(compare(*both).agrees for both in zip(one, other, strict=False))


def _used_outputs(node: ir.Node) -> list[ir.Value]:
    return [value for value in node.outputs if value.name]


def _likeness(node: ir.Node) -> Hashable:
    inputs = [(value.dtype, str(value.shape)) for value in node.inputs if value]
    return node.op_type, repr(attributes_of(node)), tuple(inputs)


def _badness(finding: Finding) -> tuple[bool, float]:
    return finding.check.culprit is not None, finding.check.native_error or 0.0
