"""One of our nodes alone, computed three ways: by its kernel, its stock body and the reference."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import inf

import numpy as np
import onnx_ir as ir

from poolsmith.errors import PoolsmithError
from poolsmith.graph import attributes_of
from poolsmith.operators import DOMAIN, OPERATORS
from poolsmith.runtime.single_node import kernel_name, run_operator
from poolsmith.specs import Array
from poolsmith.verifier.compare.rounding import output_scale_index, rounding_slack
from poolsmith.verifier.compare.tensors import Comparison, compare, is_float
from poolsmith.verifier.model_under_test import (
    GraphSlice,
    ModelUnderTest,
    Tensors,
    by_name,
    named_outputs_of,
)
from poolsmith.verifier.result import Culprit, NodeInfo, SiteCheck


@dataclass(frozen=True)
class Finding:
    value: ir.Value
    """What the node gives, or the node of the main graph that holds it."""
    check: SiteCheck
    comparison: Comparison | None = None
    """If something is off: the reference's tensor, and the culprit's."""
    reads_nan: bool = False
    is_drift: bool = False
    """Stock loses digits in a long sum, which is still only rounding."""

    @property
    def is_fault(self) -> bool:
        return self.check.culprit in (Culprit.KERNEL, Culprit.BODY)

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


def check_node(
    tested: ModelUnderTest, region: GraphSlice, tensors: Tensors, kernels: dict[str, str]
) -> Finding:
    """Checks the region's last node. `kernels` remembers the names that the library has given."""
    node = region.nodes[-1]
    arrays = [tensors[value] for value in node.inputs if value is not None]
    native, body = _run_kernel(tested, region, tensors), _run_body(tested, region, tensors)
    reference = _Reference(node, arrays)
    by_kernel, by_body = reference.worst(native), reference.worst(body)
    check = SiteCheck(
        tested.label,
        NodeInfo.of(node),
        kernel=_kernel(node, arrays, kernels) if native else None,
        native_error=by_kernel.max_error if by_kernel else None,
        body_error=by_body.max_error if by_body else None,
    )
    value = node.outputs[0]
    if by_kernel and not by_kernel.agrees:
        culprit = Culprit.REFERENCE if _alike(native, body) else Culprit.KERNEL
        return Finding(value, replace(check, culprit=culprit), by_kernel)
    if not by_body or by_body.agrees:
        return Finding(value, check)

    opset = tested.model.opset_imports[""]
    as_written = run_operator(node.op_type, attributes_of(node), *arrays, native=False, opset=opset)
    if not _alike(body, as_written):
        return Finding(value, replace(check, culprit=Culprit.BODY), by_body)
    is_finite = is_float(by_body.expected) and by_body.max_error < inf
    return Finding(
        value,
        replace(check, culprit=Culprit.STOCK),
        by_body,
        reads_nan=any(is_float(array) and np.isnan(array).any() for array in arrays),
        is_drift=is_finite and "kernel_shape" not in node.attributes,
    )


def _run_kernel(tested: ModelUnderTest, region: GraphSlice, tensors: Tensors) -> list[Array] | None:
    """With the bodies removed, nothing but the kernel can have run."""
    model = tested.extract(region, tensors)
    for key in [key for key in model.functions if key[0] == DOMAIN]:
        del model.functions[key]
    try:
        return tested.open(model, native=True)(by_name(region.inputs, tensors))
    except PoolsmithError:
        return None


def _run_body(tested: ModelUnderTest, region: GraphSlice, tensors: Tensors) -> list[Array] | None:
    if not tested.has_bodies:
        return None
    try:
        return tested.compute(region, tensors, native=False)
    except PoolsmithError:
        return None


def _kernel(node: ir.Node, arrays: Sequence[Array], kernels: dict[str, str]) -> str:
    inputs = [(ir.DataType.from_numpy(array.dtype), array.shape) for array in arrays]
    question = node.op_type, attributes_of(node), inputs
    if (key := repr(question)) not in kernels:
        try:
            kernels[key] = kernel_name(*question)
        except PoolsmithError:
            kernels[key] = "unnamed"  # An empty tensor needs no row of the kernel table.
    return kernels[key]


class _Reference:
    def __init__(self, node: ir.Node, arrays: Sequence[Array]) -> None:
        self._node = node
        self._arrays = arrays
        self._outputs = self._evaluate({}, 1)

    def worst(self, results: Sequence[Array] | None) -> Comparison | None:
        if results is None:
            return None
        indices = (self._node.outputs.index(value) for value in named_outputs_of(self._node))
        return max(map(self._compare, indices, results), key=lambda found: found.excess)

    def _compare(self, index: int, actual: Array) -> Comparison:
        with np.errstate(over="ignore"):
            expected = self._outputs[index].astype(actual.dtype)
        comparison = compare(expected, actual)
        if comparison.agrees or not comparison.is_comparable:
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
