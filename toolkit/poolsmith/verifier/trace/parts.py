"""Judges one changed part of B against the part of A that it stands for."""

from dataclasses import replace
from functools import cache, cached_property

import numpy as np
import onnx_ir as ir

from poolsmith.errors import PoolsmithError
from poolsmith.specs import Array
from poolsmith.verifier.arbiter import Arbiter, Float64
from poolsmith.verifier.compare.outputs import Outputs, named_outputs
from poolsmith.verifier.compare.pairing import Pairing
from poolsmith.verifier.compare.tensors import (
    RELATIVE_TOLERANCES,
    Comparison,
    Tolerance,
    compare,
    is_float,
)
from poolsmith.verifier.compare.types import Arithmetic
from poolsmith.verifier.explain.mismatch import explain
from poolsmith.verifier.model_under_test import GraphSlice, ModelUnderTest, Tensors, by_name
from poolsmith.verifier.result import NodeInfo
from poolsmith.verifier.trace.records import Origin

_CAST_TOLERANCE = 0.01
"""The share of the usual tolerance that is left where one model rounds through a narrower type."""
_FILL = -1e3
"""A score this low is masked."""


class PartJudge:
    def __init__(self, a: ModelUnderTest, b: ModelUnderTest, pairing: Pairing) -> None:
        self._a, self._b, self._pairing = a, b, pairing
        self.float64 = Float64(a)

    @cached_property
    def arithmetic(self) -> tuple[Arithmetic, Arithmetic]:
        return Arithmetic.of(self._a), Arithmetic.of(self._b)

    def types(self, a: GraphSlice, b: GraphSlice) -> set[ir.DataType]:
        return self.arithmetic[0].types_in(a) | self.arithmetic[1].types_in(b)

    def run(self, part: GraphSlice, tensors: Tensors, *, fused: bool) -> Array:
        runner = self._b.open(self._b.extract(part, tensors), native=fused, optimize=fused)
        return np.asarray(runner(by_name(part.inputs, tensors))[0])

    def compare(self, a: GraphSlice, b: GraphSlice, expected: Array, actual: Array) -> Comparison:
        if self._stray_cast(a, b) and is_float(expected):
            usual = RELATIVE_TOLERANCES[ir.DataType.from_numpy(expected.dtype)]
            return compare(expected, actual, Tolerance(usual * _CAST_TOLERANCE))
        return compare(expected, actual, types=self.types(a, b))

    def excuses(self, a: GraphSlice, b: GraphSlice, tensors: Tensors, found: Comparison) -> bool:
        """Whether the difference is rounding. `tensors` are A's."""
        if not found.is_comparable or self._stray_cast(a, b) or not a.nodes:
            return False
        key, types = (str(a.outputs[0].name), ""), self.types(a, b)
        tensors = {value: tensors[value] for value in a.inputs}

        @cache
        def again() -> Outputs:
            return named_outputs(a.outputs, self._a.compute(a, tensors, native=False))

        if found.max_error == np.inf:
            # onnxruntime keeps float16 in float32 between nodes, until we ask to see it.
            return compare(again()[key], found.actual, types=types).agrees
        witnesses = (lambda: {key: found.expected}, again)
        return Arbiter(self.float64, a, tensors).excuses(key, found.actual, types, witnesses)

    def origin(self, a: GraphSlice, b: GraphSlice, found: Comparison) -> Origin:
        mismatch = explain(a, b, self._pairing, found)
        origin = Origin(b.outputs[0], mismatch, found.excess, found.is_comparable, _is_fill(found))
        if stray := self._stray_cast(a, b):
            label, cast = stray
            narrow = str(cast.outputs[0].dtype).lower()
            blame = (
                f"{label} rounds to {narrow} in {NodeInfo.of(cast)}, only to cast straight back."
            )
            mismatch = replace(mismatch, blame=blame)
            if label == "B":
                mismatch = replace(mismatch, node_b=NodeInfo.of(cast), changes=())
            return replace(origin, mismatch=mismatch, excess=np.inf)
        return origin

    def failure(self, a: GraphSlice, b: GraphSlice, error: PoolsmithError) -> Origin:
        return Origin(b.outputs[0], explain(a, b, self._pairing, error), 0, reaches_output=True)

    def _stray_cast(self, a: GraphSlice, b: GraphSlice) -> tuple[str, ir.Node] | None:
        """One that the other model does not have here, and which model has it."""
        in_a, in_b = self.arithmetic[0].stray_cast_in(a), self.arithmetic[1].stray_cast_in(b)
        if in_b and not (in_a and in_a.outputs[0].dtype is in_b.outputs[0].dtype):
            return "B", in_b
        return ("A", in_a) if in_a and not in_b else None


def _is_fill(found: Comparison) -> bool:
    if found.wrong is None or not is_float(found.expected) or found.max_error == np.inf:
        return False
    return all((x[found.wrong] <= _FILL).all() for x in (found.expected, found.actual))
