"""Checks each of our nodes alone, on the inputs that it really receives."""

from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import replace

import onnx_ir as ir

from poolsmith.errors import PoolsmithError
from poolsmith.graph import attributes_of
from poolsmith.operators import OPERATORS
from poolsmith.specs import Array
from poolsmith.verifier.inputs import Feeds
from poolsmith.verifier.result import NodeInfo, SiteCheck
from poolsmith.verifier.streaming import stream
from poolsmith.verifier.subgraphs import first_entry
from poolsmith.verifier.subject import Subject, Tensors, is_native, named_outputs_of
from poolsmith.verifier.three_ways import Finding, check_node


class SiteTally:
    """The checks of both models' nodes on all samples so far."""

    def __init__(self, *subjects: Subject) -> None:
        self._subjects = subjects
        self._worst: dict[tuple[ir.Value, NodeInfo], Finding] = {}

    def check(self, feeds: Feeds, *, repeats: bool) -> list[Finding]:
        """The findings in which something is off."""
        off = []
        for subject in self._subjects:
            for finding in _findings(subject, feeds, repeats):
                key = finding.value, finding.check.node
                self._worst[key] = max(self._worst.get(key, finding), finding, key=_badness)
                off += [finding] if finding.check.culprit else []
        return off

    @property
    def checks(self) -> tuple[SiteCheck, ...]:
        return tuple(finding.check for finding in self._worst.values())

    @property
    def unconfirmed(self) -> int:
        """How many nodes' kernels have not been seen to run."""
        total = sum(len(subject.native_nodes) for subject in self._subjects)
        return total - sum(check.kernel is not None for check in self.checks)

    @property
    def notes(self) -> Iterator[str]:
        blames = {finding.check.culprit: finding.blame for finding in self._worst.values()}
        yield from (blame for culprit, blame in blames.items() if culprit)
        if self.unconfirmed:
            yield (
                f"{self.unconfirmed} of the ai.poolsmith nodes could not be run alone on a native "
                "kernel: no sample reached them, or this library has no kernel for them."
            )


def _findings(subject: Subject, feeds: Feeds, repeats: bool) -> Iterator[Finding]:
    """Without `repeats`, only of the first among nodes with the same attributes and shapes."""
    nodes = [node for node in subject.model.graph if any(map(is_native, subject.within(node)))]
    if not repeats:
        firsts = {_likeness(node): node for node in reversed(nodes)}.values()
        nodes = sorted(firsts, key=subject.positions.__getitem__)
    exposed = set(filter(subject.can_expose, subject.variables))
    regions = [subject.region(named_outputs_of(node), exposed) for node in nodes]
    unread = Counter(value for region in regions for value in region.inputs)
    arrivals = stream(subject, feeds, set(unread), native=True)
    tensors: dict[ir.Value, Array] = {}
    kernels: dict[str, str] = {}
    for node, region in zip(nodes, regions, strict=True):
        while not all(value in tensors for value in region.inputs):
            tensors.update([next(arrivals)])
        if is_native(node) and node.op_type in OPERATORS:
            yield check_node(subject, region, _with_constants(subject, node, tensors), kernels)
        elif exposed.issuperset(subject.variables.intersection(subject.reads[node])):
            yield from _nested(subject, node, _with_constants(subject, node, tensors), repeats)
        unread.subtract(region.inputs)
        tensors = {value: tensor for value, tensor in tensors.items() if unread[value]}


def _nested(subject: Subject, node: ir.Node, tensors: Tensors, repeats: bool) -> Iterator[Finding]:
    # A subgraph that cannot run on its own leaves its nodes counted as unconfirmed.
    with suppress(PoolsmithError):
        if entry := first_entry(subject, node, tensors):
            for finding in _findings(*entry, repeats):
                yield replace(finding, value=node.outputs[0])


def _with_constants(subject: Subject, node: ir.Node, tensors: Tensors) -> Tensors:
    def tensor(value: ir.Value) -> Array:
        if (stored := ir.convenience.get_const_tensor(value)) is not None:
            return stored.numpy()
        return subject.compute(subject.region([value], tensors), tensors, native=True)[0]

    missing = (value for value in subject.reads[node] if value not in tensors)
    return {**tensors, **{value: tensor(value) for value in missing}}


def _likeness(node: ir.Node) -> Hashable:
    if not is_native(node):
        return node
    inputs = tuple((value.dtype, str(value.shape)) for value in node.inputs if value)
    return node.op_type, repr(attributes_of(node)), inputs


def _badness(finding: Finding) -> tuple[bool, float]:
    return finding.check.culprit is not None, finding.check.native_error or 0.0
