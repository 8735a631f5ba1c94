"""Checks each of our nodes alone, on the inputs that it really receives."""

from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import replace

import onnx_ir as ir

from poolsmith.errors import PoolsmithError
from poolsmith.graph import attributes_of
from poolsmith.operators import operator_of
from poolsmith.runtime.inputs import Feeds
from poolsmith.runtime.library import has_library
from poolsmith.runtime.sessions import CPU
from poolsmith.specs import Array
from poolsmith.verifier.arbiter import Float64
from poolsmith.verifier.model_under_test import ModelUnderTest, Tensors, is_native, named_outputs_of
from poolsmith.verifier.native.subgraphs import first_entry
from poolsmith.verifier.native.three_ways import Finding, check_node
from poolsmith.verifier.result import NodeInfo, SiteCheck
from poolsmith.verifier.streaming import stream


class SiteTally:
    """The checks of both models' nodes on all samples so far."""

    def __init__(self, *subjects: ModelUnderTest) -> None:
        self._subjects = [s if s.provider == CPU else s.part(s.model) for s in subjects]
        self._worst: dict[tuple[ir.Value, NodeInfo], Finding] = {}

    def check(self, feeds: Feeds, *, repeats: bool) -> list[Finding]:
        """The findings in which something is off."""
        off = []
        for tested in self._subjects:
            for finding in _findings(tested, feeds, repeats):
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
        total = sum(len(tested.native_nodes) for tested in self._subjects)
        return total - sum(check.kernel is not None for check in self.checks)

    @property
    def notes(self) -> Iterator[str]:
        blames = {finding.check.culprit: finding.blame for finding in self._worst.values()}
        yield from (blame for culprit, blame in blames.items() if culprit)
        if self.unconfirmed and not has_library():
            yield "The library is missing, so the ai.poolsmith nodes ran as their stock bodies."
        elif self.unconfirmed:
            yield (
                f"{self.unconfirmed} of the ai.poolsmith nodes could not be run alone on a native "
                "kernel: no sample reached them, or this library has no kernel for them."
            )


def _findings(tested: ModelUnderTest, feeds: Feeds, repeats: bool) -> Iterator[Finding]:
    """Without `repeats`, only of the first among nodes with the same attributes and shapes."""
    nodes = [node for node in tested.model.graph if any(map(is_native, tested.within(node)))]
    if not nodes:
        return
    if not repeats:
        firsts = {_likeness(node): node for node in reversed(nodes)}.values()
        nodes = sorted(firsts, key=tested.positions.__getitem__)
    exposed = {*filter(tested.can_expose, tested.variables), *tested.fed(feeds)}
    regions = [tested.region(named_outputs_of(node), exposed) for node in nodes]
    unread = Counter(value for region in regions for value in region.inputs)
    arrivals = stream(tested, feeds, set(unread), native=True)
    tensors: dict[ir.Value, Array] = {}
    kernels: dict[str, str] = {}
    float64 = Float64(tested)
    for node, region in zip(nodes, regions, strict=True):
        while not all(value in tensors for value in region.inputs):
            tensors.update([next(arrivals)])
        if operator_of(node):
            yield check_node(float64, region, _with_constants(tested, node, tensors), kernels)
        elif exposed.issuperset(tested.variables.intersection(tested.reads[node])):
            yield from _nested(tested, node, _with_constants(tested, node, tensors), repeats)
        unread.subtract(region.inputs)
        tensors = {value: tensor for value, tensor in tensors.items() if unread[value]}


def _nested(
    tested: ModelUnderTest, node: ir.Node, tensors: Tensors, repeats: bool
) -> Iterator[Finding]:
    # A subgraph that cannot run on its own leaves its nodes counted as unconfirmed.
    with suppress(PoolsmithError):
        if entry := first_entry(tested, node, tensors):
            for finding in _findings(*entry, repeats):
                yield replace(finding, value=node.outputs[0])


def _with_constants(tested: ModelUnderTest, node: ir.Node, tensors: Tensors) -> Tensors:
    def tensor(value: ir.Value) -> Array:
        if (stored := ir.convenience.get_const_tensor(value)) is not None:
            return stored.numpy()
        return tested.compute(tested.region([value], tensors), tensors, native=True)[0]

    missing = (value for value in tested.reads[node] if value not in tensors)
    return {**tensors, **{value: tensor(value) for value in missing}}


def _likeness(node: ir.Node) -> Hashable:
    if not is_native(node):
        return node
    inputs = tuple((value.dtype, str(value.shape)) for value in node.inputs if value)
    return node.op_type, repr(attributes_of(node)), inputs


def _badness(finding: Finding) -> tuple[bool, float]:
    return finding.check.culprit is not None, finding.check.native_error or 0.0
