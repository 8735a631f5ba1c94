"""Gives each layer of a lower-precision copy A's values, and allows it its precision's noise."""

from collections.abc import Iterator, Set
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import onnx_ir as ir

from poolsmith.errors import PoolsmithError
from poolsmith.runtime.inputs import Feeds
from poolsmith.specs import Array
from poolsmith.verifier.compare.tensors import typical_magnitude
from poolsmith.verifier.findings import Finding
from poolsmith.verifier.judges.paired import PairedJudge
from poolsmith.verifier.model_under_test import ModelUnderTest
from poolsmith.verifier.pieces import Tensors
from poolsmith.verifier.precision.codings import FloatCoding
from poolsmith.verifier.precision.folding import folded_like
from poolsmith.verifier.precision.layers import CodedLayer, plan_layers
from poolsmith.verifier.precision.outline import Outline
from poolsmith.verifier.precision.ranges import is_beyond, masked
from poolsmith.verifier.precision.trial import Trial, run_trial
from poolsmith.verifier.precision.verdicts import Standard, failure, judge_trial, passed_to
from poolsmith.verifier.precision.weights import weights_of
from poolsmith.verifier.result import LayerNoise
from poolsmith.verifier.walk import walk

_MOST_MERGED_NODES = 8
_CANCELLED = 1e-5


@dataclass(frozen=True)
class _StandIn:
    """A tensor of B in which B's own values stand for those that the type cannot hold."""

    tensor: Array
    mask: Array
    """Values beyond the narrow type that come from a constant or an input, as a mask's do.

    They are no fault as long as B's stand-ins for them change no other value.
    """
    origin: CodedLayer


_StandIns = dict[ir.Value, _StandIn]


class NoiseJudge(PairedJudge[CodedLayer]):
    def __init__(self, a: ModelUnderTest, b: ModelUnderTest, standard: Standard) -> None:
        a, self._standard = folded_like(a, b), standard
        self._outlines = Outline(a), Outline(b)
        super().__init__(a)

    def examine(self, feeds: Feeds) -> list[Finding]:
        """Of each layer that rounds, in the order of the graph."""
        return self._retried(partial(self._walk, feeds))

    def own_error(self, layer: CodedLayer, truths: Tensors) -> Array:
        trial, truth = self._try(layer, truths, {}, true_masks=False), truths[layer.a.result]
        clipped = np.clip(truth, *trial.limits) - truth if trial.limits else 0
        return np.asarray(trial.errors + np.where(trial.judged, clipped, 0))

    def _plan(self, strays: Set[ir.Value]) -> list[CodedLayer]:
        """Layers must not grow so long that their noise could hide a fault."""
        layers = plan_layers(*self._outlines, strays)
        longest = max([_MOST_MERGED_NODES, *(len(layer.b.working) for layer in self.layers)])
        return [] if strays and any(len(x.b.working) > longest for x in layers) else layers

    def _walk(self, feeds: Feeds, layers: list[CodedLayer]) -> list[Finding]:
        stand_ins: _StandIns = {}
        findings = {}
        for layer, truths in walk(self.a, feeds, {x: x.values for x in layers}, stand_ins):
            if not layer.is_unchanged or any(_masks(layer, stand_ins)):
                with np.errstate(all="ignore"):
                    findings[layer] = self._visit(layer, truths, stand_ins)
        # A fault spoils one layer. A wrong pair spoils its own and those that read it.
        read = {v for layer, found in findings.items() if found.is_doubtful for v in layer.sources}
        for layer, found in findings.items():
            found.is_doubtful &= layer.b.result in read or not layer.is_alike
        return list(findings.values())

    def _visit(self, layer: CodedLayer, truths: Tensors, stand_ins: _StandIns) -> Finding:
        truth, standard = truths[layer.a.result], self._standard
        origin = next((mask.origin for mask in _masks(layer, stand_ins)), None)
        try:
            trial = self._try(layer, truths, stand_ins, true_masks=True)
            # Where values decide a size, rounding the inputs may change it.
            truth = truth if truth.shape == trial.expected.shape else trial.expected
            finding = judge_trial(trial, truth, standard)
            if finding.mismatch and origin:
                level = self._try(layer, truths, stand_ins, true_masks=False)
                if not judge_trial(level, truth, standard).mismatch:
                    return passed_to(origin, finding, standard)
        except PoolsmithError as error:
            return failure(layer, error)
        if not finding.mismatch:
            self._keep_stand_ins(trial, truth, stand_ins, origin or layer)
        inputs = [truths[value] for value in layer.a.inputs]
        # An input that is beyond the narrow type is an earlier layer's fault.
        is_spoiled = not trial.has_mask and any(map(self._is_beyond, inputs))
        if is_spoiled or _is_only_noise(finding, truth, inputs):
            finding.figure = None
        return finding

    def _try(
        self, layer: CodedLayer, truths: Tensors, stand_ins: _StandIns, *, true_masks: bool
    ) -> Trial:
        for_a, for_b = {value: truths[value] for value in layer.a.inputs}, {}
        for value, other in layer.sources.items():
            truth, stand_in = truths[other], stand_ins.get(value)
            for_b[value] = stand_in.tensor if stand_in else layer.as_stored(value, truth)
            where = stand_in.mask if stand_in and true_masks else False
            for_a[other] = np.where(where, truth, for_b[value]).astype(truth.dtype)
        weights = weights_of(layer, self._standard.precision)
        trial, narrow = run_trial(layer, weights, for_a, for_b), self._standard.narrow
        given = [truths[value] for value in for_a if value.is_graph_input()]
        given += (weight.exact for weight in weights)
        if not narrow or not (any(_masks(layer, stand_ins)) or any(map(self._is_beyond, given))):
            return trial
        judged = trial.judged & ~(masked(trial, narrow) & (not layer.b.result.is_graph_output()))
        return replace(trial, judged=judged, has_mask=True)

    def _is_beyond(self, tensor: Array) -> bool:
        return self._standard.narrow is not None and is_beyond(tensor, self._standard.narrow)

    def _keep_stand_ins(
        self, trial: Trial, truth: Array, stand_ins: _StandIns, origin: CodedLayer
    ) -> None:
        narrow, layer = self._standard.narrow, trial.layer
        if narrow is None or not isinstance(trial.coding, FloatCoding):
            return
        sizes = np.abs(truth)
        large = trial.has_mask & (sizes > narrow.largest)
        tiny = (sizes > 0) & (sizes < narrow.smallest)
        if stand_ins.keys() & layer.sources.keys():
            tiny |= (sizes > 0) & (trial.actual == 0)
        if large.any() or tiny.any():
            tensor = np.where(large | tiny, trial.actual, layer.as_stored(layer.b.result, truth))
            stand_ins[layer.b.result] = _StandIn(tensor, large, origin)


def _masks(layer: CodedLayer, stand_ins: _StandIns) -> Iterator[_StandIn]:
    return (stand_ins[v] for v in layer.sources if v in stand_ins and stand_ins[v].mask.any())


def _is_only_noise(finding: Finding, truth: Array, inputs: list[Array]) -> bool:
    """Whether A's result is itself only noise, as the mean of centred values is."""
    if not isinstance(finding.figure, LayerNoise) or finding.figure.snr_db > 0 or finding.mismatch:
        return False
    return typical_magnitude(truth) < _CANCELLED * max(map(typical_magnitude, inputs), default=0)
