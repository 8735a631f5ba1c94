"""The outputs of the two whole models, over all samples."""

import zlib
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir

from poolsmith.specs import Array
from poolsmith.verifier.compare.tensors import Comparison, Tolerance, compare, is_float
from poolsmith.verifier.model_under_test import ModelUnderTest
from poolsmith.verifier.result import OutputCheck

Outputs = Mapping[tuple[str, str], Array]
"""By the output's name and, within a sequence or a map, the place such as "[0]"."""

_MISSING = np.empty(0, object)


def named_outputs(tested: ModelUnderTest, results: Sequence[Any]) -> Outputs:
    return {
        (str(value.name), place): array
        for value, result in zip(tested.model.graph.outputs, results, strict=True)
        for place, array in _tensors(result, "")
    }


class OutputTally:
    """Compares outputs, and keeps only figures and digests of them."""

    def __init__(self, a: ModelUnderTest, b: ModelUnderTest, tolerance: Tolerance) -> None:
        self._tolerance = tolerance
        self._types = {value.dtype for value in (*a.variables, *b.variables)}
        self._data_dependent = _data_dependent_outputs(a)
        self._digests: dict[str, list[tuple[Hashable, int]]] = defaultdict(list)
        self._blanks: dict[str, set[str | None]] = defaultdict(set)
        self.checks: dict[str, OutputCheck] = {}

    def compare(self, expected: Outputs, actual: Outputs) -> dict[tuple[str, str], Comparison]:
        return {
            key: self._compare(expected.get(key, _MISSING), actual.get(key, _MISSING))
            for key in {**expected, **actual}
        }

    def record(self, comparisons: Mapping[tuple[str, str], Comparison]) -> None:
        for (name, place), found in comparisons.items():
            tensor = found.expected
            before = self.checks.get(name, OutputCheck(name, 0, 0, 0))
            self.checks[name] = OutputCheck(
                name,
                max(before.max_error, found.max_error),
                max(before.scale, _largest(tensor)),
                max(before.excess, found.excess),
            )
            self._blanks[name].add(_blank(tensor))
            if _blank(tensor) in (None, "all zero"):
                self._digests[name].append(((place, tensor.shape), _digest(tensor)))

    def uninformative(self) -> dict[str, str]:
        """The outputs that should depend on the input but show nothing of it, each with why."""
        reasons = {name: self._why_uninformative(name) for name in self._data_dependent}
        return {name: reason for name, reason in reasons.items() if reason}

    @property
    def proves_nothing(self) -> bool:
        return 0 < len(self._data_dependent) == len(self.uninformative())

    def _compare(self, expected: Array, actual: Array) -> Comparison:
        if expected.dtype != actual.dtype:
            return Comparison(expected, actual, np.inf, np.inf)
        return compare(expected, actual, self._tolerance, types=self._types)

    def _why_uninformative(self, name: str) -> str | None:
        if None not in (blanks := self._blanks[name]):
            return " or ".join(sorted(filter(None, blanks))) or "empty"
        digests = self._digests[name]
        kinds = {kind for kind, _ in digests}
        is_constant = len(set(digests)) == len(kinds) < len(digests)
        return "the same for every sample" if is_constant else None


def _tensors(result: Any, place: str) -> Iterator[tuple[str, Array]]:
    if isinstance(result, list | dict):
        for key, item in result.items() if isinstance(result, dict) else enumerate(result):
            yield from _tensors(item, f"{place}[{key}]")
    elif result is not None:
        yield place, np.asarray(result, np.float32 if isinstance(result, float) else None)


def _blank(tensor: Array) -> str | None:
    if not tensor.size:
        return "empty"
    if not is_float(tensor):
        return None
    if np.isnan(tensor).all():
        return "all NaN"
    return "all zero" if tensor.size > 1 and not tensor.any() else None


def _largest(tensor: Array) -> float:
    if tensor.dtype.kind not in "fiub":
        return 0.0
    real = tensor if is_float(tensor) else tensor.astype(np.float64)
    return float(np.abs(real).max(initial=0, where=np.isfinite(real)))


def _digest(tensor: Array) -> int:
    content = np.ascontiguousarray(tensor.astype(str) if tensor.dtype.hasobject else tensor)
    return zlib.crc32(content.data)


def _data_dependent_outputs(tested: ModelUnderTest) -> list[str]:
    """An output that follows from weights and shapes alone has every right to be constant."""
    graph = tested.model.graph
    dependent = {v for v in graph.inputs if v in tested.variables and not _is_declared_empty(v)}
    for node in graph:
        if node.op_type not in ("Shape", "Size") and not dependent.isdisjoint(tested.reads[node]):
            dependent.update(node.outputs)
    return [str(v.name) for v in graph.outputs if v in dependent and not _is_declared_empty(v)]


def _is_declared_empty(value: ir.Value) -> bool:
    return 0 in (value.shape or ())
