"""Walks along both models, and runs whatever changed in B on the tensors that A computes.

Wherever the two agree, B carries on from A's tensor, so rounding never piles up and each change
is held to a tight tolerance. Where they differ, B carries on from its own, to see whether later
nodes make up for it. Our own nodes run as their stock bodies; `sites` checks their kernels.
"""

from collections import Counter, deque
from dataclasses import dataclass, replace

import numpy as np
import onnx_ir as ir

from poolsmith.errors import PoolsmithError
from poolsmith.runtime.inputs import Feeds
from poolsmith.specs import Array
from poolsmith.verifier.compare.pairing import Pairing, pair
from poolsmith.verifier.compare.tensors import (
    Comparison,
    as_on_edge,
    as_real,
    compare,
    errors_of,
    is_float,
)
from poolsmith.verifier.model_under_test import GraphSlice, ModelUnderTest
from poolsmith.verifier.result import NodeInfo, Step
from poolsmith.verifier.streaming import stream
from poolsmith.verifier.trace.parts import PartJudge
from poolsmith.verifier.trace.records import Origin, Trace

_MOST_DIFFERING = 500
"""Following a difference through more tensors than this tells nothing new."""
_CANCELLATION = 100
"""How much more a node must respond to noise than to a difference, to have cancelled it."""


@dataclass(frozen=True)
class _Manner:
    fused: bool
    on_edge: bool
    each_alone: bool


class Tracer:
    """The plan of the walk, which serves every sample."""

    def __init__(self, a: ModelUnderTest, b: ModelUnderTest, pairing: Pairing) -> None:
        self.a, self.b, self.pairing = a, b, pairing
        self.counterparts = set(pairing.in_a.values())
        self.regions: dict[ir.Value, GraphSlice] = {}
        """The values of B that a change can reach, each with the nodes since the last pairs."""
        due: dict[ir.Value, int] = {}
        for value, other in pairing.in_a.items():
            region = b.region([value], pairing.in_a)
            due[value] = max([a.position(other), *(due.get(read, -1) for read in region.inputs)])
            if value not in pairing.unchanged or not self.regions.keys().isdisjoint(region.inputs):
                self.regions[value] = region
        self.parts_in_a = {
            v: self.region_in_a(v) for v in self.regions if v not in pairing.unchanged
        }
        """For the values that changed, what gives their counterparts."""
        self.judge = PartJudge(a, b, pairing)
        outputs = b.model.graph.outputs
        unpaired = [value for value in outputs if value not in pairing.in_a]
        self.ends = {*outputs, *b.region(unpaired, pairing.in_a).inputs}
        """The last values that can be compared."""
        self.readers = Counter(read for region in self.regions.values() for read in region.inputs)
        visited = (value for value in due if value in self.regions or value in self.readers)
        self.order = sorted(visited, key=due.__getitem__)

    def region_in_a(self, value: ir.Value) -> GraphSlice:
        return self.a.region([self.pairing.in_a[value]], self.counterparts)

    def trace(
        self,
        feeds: Feeds,
        *,
        fused: bool = False,
        on_edge: bool = False,
        each_alone: bool = False,
    ) -> Trace:
        """With `fused`, B's regions run as deployed: optimised, and on our kernels.

        With `on_edge`, A's NaN and infinity ask nothing of B. With `each_alone`, B always
        carries on from A's tensors, so that no difference hides a later one.
        """
        manner = _Manner(fused, on_edge, each_alone)
        trace = self._walk(feeds, manner)
        # Tensors of different shapes were no counterparts if only rounding is left without them.
        misshapen = (origin.value for origin in trace.origins if not origin.is_comparable)
        if strays := {value for value in misshapen if not value.is_graph_output()}:
            again = Tracer(self.a, self.b, pair(self.a, self.b, strays))._walk(feeds, manner)
            if not again.origins and not again.gap:
                return again
        return trace

    def _walk(self, feeds: Feeds, manner: _Manner) -> Trace:
        walk = _Walk(self, manner)
        try:
            walk.run(feeds)
        except PoolsmithError as error:
            walk.give_up(str(error))
        if not self.pairing.covers_outputs:
            walk.trace.gap = "an output is not a plain tensor"
        # Tensors of different shapes, with no consequence, were simply not counterparts.
        origins = [o for o in walk.trace.origins if o.is_comparable or o.reaches_output or o.fades]
        return replace(walk.trace, origins=origins)


class _Walk:
    def __init__(self, plan: Tracer, manner: _Manner) -> None:
        self.manner = manner
        self.plan = plan
        self.trace = Trace()
        self.tensors: dict[ir.Value, Array] = {}
        self.differing: dict[ir.Value, tuple[Array, frozenset[Origin]]] = {}
        """For values of B that differ: what A has there, and where the difference began."""
        self.unread = plan.readers.copy()
        self.followed = 0
        self.arrived: dict[ir.Value, Array] = {}
        """The tensors of A that are still needed."""

    def run(self, feeds: Feeds) -> None:
        plan, in_a = self.plan, self.plan.pairing.in_a
        if unpaired := [read for read in plan.readers if read not in in_a]:
            return self.give_up(f"'{unpaired[0].name}' has no counterpart in A")
        waiting = deque(plan.order)
        claims = Counter(other for value in waiting for other in self._needs(value))
        changes_left = sum(value not in plan.pairing.unchanged for value in waiting)
        arrived = self.arrived
        for other, tensor in stream(plan.a, feeds, set(claims), native=False):
            arrived[other] = tensor
            while waiting and (other := in_a[waiting[0]]) in arrived:
                value = waiting.popleft()
                self._visit(value, arrived[other])
                for needed in self._needs(value):
                    claims[needed] -= 1
                    if not claims[needed]:
                        del arrived[needed]
                changes_left -= value not in plan.pairing.unchanged
                if not changes_left and not self.differing:
                    return None
                if self.followed > _MOST_DIFFERING:
                    return self.give_up(f"more than {_MOST_DIFFERING} tensors differ")
        return None

    def give_up(self, reason: str) -> None:
        self.trace.gap = reason
        for _, origins in self.differing.values():
            for origin in origins:
                origin.reaches_output = True

    def _needs(self, value: ir.Value) -> tuple[ir.Value, ...]:
        part = self.plan.parts_in_a.get(value)
        return self.plan.pairing.in_a[value], *(part.inputs if part else ())

    def _visit(self, value: ir.Value, expected: Array) -> None:
        region = self.plan.regions.get(value)
        reads = region.inputs if region else ()
        causes = frozenset(
            origin for read in reads if read in self.differing for origin in self.differing[read][1]
        )
        tensor = expected
        if region and (causes or value not in self.plan.pairing.unchanged):
            tensor = self._check(value, region, expected, causes)
        self.tensors[value] = tensor
        self.unread.subtract(reads)
        for done in (read for read in (*reads, value) if not self.unread[read]):
            del self.tensors[done]
            self.differing.pop(done, None)

    def _check(
        self, value: ir.Value, region: GraphSlice, expected: Array, causes: frozenset[Origin]
    ) -> Array:
        """The tensor that B carries on from."""
        b, judge = self.plan.b, self.plan.judge
        if any(map(b.is_random, region.nodes)):
            self.trace.gap = "nodes that draw random numbers were changed"
            return expected
        node = region.nodes[-1]
        part_a = self.plan.parts_in_a.get(value) or self.plan.region_in_a(value)
        try:
            actual = judge.run(region, self.tensors, fused=self.manner.fused)
        except PoolsmithError as error:
            self.trace.origins.append(judge.failure(part_a, region, error))
            raise
        if self.manner.on_edge:
            actual = as_on_edge(expected, actual)
        comparison = judge.compare(part_a, region, expected, actual)
        if (
            not comparison.agrees
            and not causes
            and judge.excuses(part_a, region, self.arrived, comparison)
        ):
            self.trace.excused.append(NodeInfo.of(node))
            comparison = replace(comparison, excess=1, wrong=None)
        step = Step(NodeInfo.of(node), b.positions[node], comparison.max_error, comparison.excess)
        if comparison.is_comparable:
            self.trace.steps.append(step)
        if is_float(expected) and not np.isfinite(expected).any():
            self.trace.informative = False

        if comparison.agrees:
            if causes and not self._cancels(value, region, comparison):
                for origin in causes:
                    origin.fades = True
            return expected.astype(comparison.actual.dtype, copy=False)
        if not causes:
            self.trace.origins.append(judge.origin(part_a, region, comparison))
            causes = frozenset(self.trace.origins[-1:])
        if self.manner.each_alone and comparison.is_comparable:
            return expected.astype(actual.dtype, copy=False)
        for origin in causes:
            origin.reaches_output |= value in self.plan.ends
        self.differing[value] = expected, causes
        self.followed += 1
        return comparison.actual

    def _cancels(self, value: ir.Value, region: GraphSlice, comparison: Comparison) -> bool:
        """Whether the region undoes the difference in its inputs, rather than being deaf to them.

        Softmax undoes a shift, and a rescaled layer undoes the rescaling before it. Both respond
        to noise of the same size, which a layer whose bias drowns its input does not.
        """
        if region.nodes[-1].op_type in ("Shape", "Size"):
            return True
        tensors = {read: self.tensors[read] for read in region.inputs}
        for read in tensors.keys() & self.differing.keys():
            theirs = self.differing[read][0]
            if not compare(theirs, tensors[read]).is_comparable or theirs.dtype.kind in "OUS":
                return True  # They were never counterparts.
            tensors[read] = _with_noise(tensors[read], errors_of(theirs, tensors[read]))
        try:
            (noisy,) = self.plan.b.compute(region, tensors, native=False)
        except PoolsmithError:
            return True
        return compare(comparison.actual, noisy).max_error > _CANCELLATION * comparison.max_error


def _with_noise(tensor: Array, errors: Array) -> Array:
    """The tensor with every element moved, up or down, by about the usual error."""
    signs = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), tensor.shape)
    with np.errstate(all="ignore"):
        noisy = as_real(tensor) + signs * errors[errors > 0].mean()
        if tensor.dtype.kind in "iu":
            noisy = noisy.round().clip(np.iinfo(tensor.dtype).min, np.iinfo(tensor.dtype).max)
        return np.asarray(signs > 0 if tensor.dtype.kind == "b" else noisy, tensor.dtype)
