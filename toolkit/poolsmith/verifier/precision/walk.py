"""Walks along both models on one sample, and gives each layer of B the values that A has."""

from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import onnx_ir as ir

from poolsmith.errors import PoolsmithError
from poolsmith.runtime.inputs import Feeds
from poolsmith.specs import Array
from poolsmith.verifier.compare.tensors import typical_magnitude
from poolsmith.verifier.model_under_test import ModelUnderTest
from poolsmith.verifier.precision.codings import FloatCoding
from poolsmith.verifier.precision.layers import Layer, LayerPlan
from poolsmith.verifier.precision.ranges import is_beyond, masked
from poolsmith.verifier.precision.trial import ShapeError, Trial, run_trial
from poolsmith.verifier.precision.verdicts import Finding, Standard, failure, judge_trial
from poolsmith.verifier.precision.weights import weights_of
from poolsmith.verifier.streaming import stream

_CANCELLED = 1e-5


@dataclass(frozen=True)
class _Mask:
    """Values beyond the narrow type that come from a constant or an input, as a mask's do.

    They are no fault as long as B's stand-ins for them change no other value.
    """

    origin: Layer
    where: Array


class Walk:
    def __init__(self, a: ModelUnderTest, plan: LayerPlan, standard: Standard) -> None:
        self.a, self.plan, self.standard = a, plan, standard
        self.truths: dict[ir.Value, Array] = {}
        """A's tensors that a layer still needs."""
        self.stand_ins: dict[ir.Value, Array] = {}
        """Tensors of B in which B's own values stand for those that the type cannot hold."""
        self.masks: dict[ir.Value, _Mask] = {}

    def findings(self, feeds: Feeds) -> Iterator[Finding]:
        waiting = deque(self.plan.layers)
        needs = {layer: self._needs(layer) for layer in waiting}
        claims = Counter(value for values in needs.values() for value in values)
        for value, tensor in stream(self.a, feeds, set(claims), native=False):
            self.truths[value] = np.asarray(tensor)
            while waiting and needs[waiting[0]] <= self.truths.keys():
                layer = waiting.popleft()
                if not layer.is_unchanged or not self.masks.keys().isdisjoint(
                    layer.b.region.inputs
                ):
                    with np.errstate(all="ignore"):
                        finding = self._visit(layer)
                    yield finding
                claims.subtract(needs[layer])
                self._forget({value for value in needs[layer] if not claims[value]})

    def _needs(self, layer: Layer) -> set[ir.Value]:
        counterparts = (self.plan.in_a[value] for value in layer.b.region.inputs)
        return {layer.a.result, *layer.a.region.inputs, *counterparts}

    def _forget(self, done: set[ir.Value]) -> None:
        for value in done:
            del self.truths[value]
        for value in [value for value in self.stand_ins if self.plan.in_a[value] in done]:
            del self.stand_ins[value]
            self.masks.pop(value, None)

    def _visit(self, layer: Layer) -> Finding:
        truth = self.truths[layer.a.result]
        masks = [self.masks[value] for value in layer.b.region.inputs if value in self.masks]
        try:
            trial, has_mask = self._try(layer, true_masks=True)
            finding = judge_trial(trial, truth, self.plan, self.standard, has_mask=has_mask)
            if finding.cause and masks:
                level, _ = self._try(layer, true_masks=False)
                if not judge_trial(level, truth, self.plan, self.standard, has_mask=True).cause:
                    return finding.passed_to(masks[0].origin, self.standard)
        except (PoolsmithError, ShapeError) as error:
            return failure(layer, self.plan, error)
        if not finding.cause:
            self._keep_stand_ins(trial, truth, masks[0].origin if masks else layer, has_mask)
        is_telling = not self._cancels(layer, finding) and (has_mask or not self._overflowed(layer))
        return finding if is_telling else replace(finding, noise=None)

    def _overflowed(self, layer: Layer) -> bool:
        """Whether an input is beyond the narrow type, which is an earlier layer's fault."""
        narrow, inputs = self.standard.narrow, layer.a.region.inputs
        return narrow is not None and any(is_beyond(self.truths[v], narrow) for v in inputs)

    def _cancels(self, layer: Layer, finding: Finding) -> bool:
        """Whether A's result is itself only noise, as the mean of centred values is."""
        if finding.noise is None or finding.noise.snr_db > 0 or finding.cause:
            return False
        given = (typical_magnitude(self.truths[value]) for value in layer.a.region.inputs)
        return typical_magnitude(self.truths[layer.a.result]) < _CANCELLED * max(given, default=0)

    def _try(self, layer: Layer, *, true_masks: bool) -> tuple[Trial, bool]:
        """The trial, and whether the layer was given values that the narrow type cannot hold."""
        for_a = {value: self.truths[value] for value in layer.a.region.inputs}
        for_b = {value: self._as_stored(value) for value in layer.b.region.inputs}
        for value, tensor in for_b.items():
            truth = self.truths[other := self.plan.in_a[value]]
            where = self.masks[value].where if true_masks and value in self.masks else False
            for_a[other] = np.where(where, truth, tensor).astype(truth.dtype)
        weights = weights_of(layer, self.standard.precision)
        trial = run_trial(self.plan, layer, weights, for_a, for_b)
        narrow = self.standard.narrow
        given = [self.truths[value] for value in for_a if value.is_graph_input()]
        given += (weight.exact for weight in weights)
        inherits = not self.masks.keys().isdisjoint(for_b)
        if narrow is None or not (inherits or any(is_beyond(tensor, narrow) for tensor in given)):
            return trial, False
        if not layer.b.result.is_graph_output():
            trial = replace(trial, judged=trial.judged & ~masked(trial, narrow))
        return trial, True

    def _as_stored(self, value: ir.Value) -> Array:
        if value in self.stand_ins:
            return self.stand_ins[value]
        truth, coding = self.truths[self.plan.in_a[value]], self.plan.codings.get(value)
        return coding.round(truth) if coding else truth

    def _keep_stand_ins(self, trial: Trial, truth: Array, origin: Layer, has_mask: bool) -> None:
        narrow, value = self.standard.narrow, trial.layer.b.result
        if narrow is None or not isinstance(trial.coding, FloatCoding):
            return
        sizes = np.abs(truth)
        large, tiny = has_mask & (sizes > narrow.largest), (sizes > 0) & (sizes < narrow.smallest)
        if not self.stand_ins.keys().isdisjoint(trial.layer.b.region.inputs):
            tiny |= (sizes > 0) & (trial.actual == 0)
        if large.any() or tiny.any():
            self.stand_ins[value] = np.where(large | tiny, trial.actual, self._as_stored(value))
        if large.any():
            self.masks[value] = _Mask(origin, large)
