"""One of our nodes alone, computed three ways: by its kernel, its stock body and the reference."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import onnx_ir as ir

from poolsmith.errors import PoolsmithError
from poolsmith.graph import attributes_of
from poolsmith.graph.native_names import REGION_SLOTS
from poolsmith.operators import DOMAIN, operator_of
from poolsmith.runtime.single_node import kernel_name, run_operator
from poolsmith.specs import Array
from poolsmith.verifier.arbiter import Arbiter, Float64
from poolsmith.verifier.compare.outputs import Key
from poolsmith.verifier.compare.tensors import Comparison, compare, is_float
from poolsmith.verifier.model_under_test import (
    GraphSlice,
    ModelUnderTest,
    Tensors,
    by_name,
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
        if check.culprit is Culprit.BODY and check.node.op.rpartition("::")[2] in REGION_SLOTS:
            return f"At {node}, the program and {check.culprit} compute different things."
        if check.culprit is not Culprit.STOCK:
            return f"At {node}, {check.culprit} is off."
        how = "loses digits in a long sum" if self.is_drift else "departs from the ONNX text"
        return f"Stock onnxruntime is off: it {how}, while {node} matches the reference."


def check_node(
    float64: Float64, region: GraphSlice, tensors: Tensors, kernels: dict[str, str]
) -> Finding:
    """Checks the region's last node. `kernels` remembers the names that the library has given."""
    tested, node = float64.tested, region.nodes[-1]
    arrays = [tensors[value] for value in node.inputs if value is not None]
    native, body = _run_kernel(tested, region, tensors), _run_body(tested, region, tensors)
    arbiter = Arbiter(float64, region, {value: tensors[value] for value in region.inputs})
    reference = _Reference(node, arrays, arbiter)
    by_kernel, by_body = reference.worst(native), reference.worst(body, arbitrate=False)
    # Stock's drift is no fault, so it is not worth the runs that might excuse it.
    if (
        by_body
        and not by_body.agrees
        and not (_may_drift(node, by_body) and reference.is_exact_body)
    ):
        by_body = reference.worst(body)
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

    reads_nan = any(is_float(array) and np.isnan(array).any() for array in arrays)
    if node.op_type not in REGION_SLOTS:
        is_stock = _is_as_written(tested, node, arrays, body)
    else:
        # A region's body is the source's nodes, which depart only on NaN and infinity.
        reads_infinity = any(is_float(array) and np.isinf(array).any() for array in arrays)
        is_stock = reads_nan or (reads_infinity and not by_body.is_finite)
    if not is_stock and not reference.is_exact_body:
        return Finding(value, replace(check, culprit=Culprit.BODY), by_body)
    is_drift = _may_drift(node, by_body)
    return Finding(value, replace(check, culprit=Culprit.STOCK), by_body, reads_nan, is_drift)


def _may_drift(node: ir.Node, found: Comparison) -> bool:
    return is_float(found.expected) and found.is_finite and "kernel_shape" not in node.attributes


def _is_as_written(
    tested: ModelUnderTest, node: ir.Node, arrays: Sequence[Array], body: Sequence[Array] | None
) -> bool:
    """Whether the body is ours, so that its error can only be stock's."""
    opset = tested.model.opset_imports[""]
    return _alike(
        body, run_operator(node.op_type, attributes_of(node), *arrays, native=False, opset=opset)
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
    def __init__(self, node: ir.Node, arrays: Sequence[Array], arbiter: Arbiter) -> None:
        operator = operator_of(node)
        assert operator is not None
        results = operator.evaluate(attributes_of(node), *arrays)
        named = zip(node.outputs, results, strict=False)
        self._outputs = {(value.name, ""): result for value, result in named if value.name}
        self._arbiter = arbiter

    @cached_property
    def is_exact_body(self) -> bool:
        """Whether the body gives the same, once it is computed in float64."""
        exact = self._arbiter.exact
        types = [ir.DataType.FLOAT]
        return all(
            k in exact and compare(x, exact[k], types=types).agrees
            for k, x in self._outputs.items()
        )

    def worst(
        self, results: Sequence[Array] | None, *, arbitrate: bool = True
    ) -> Comparison | None:
        if results is None:
            return None
        compared = partial(self._compare, arbitrate=arbitrate)
        return max(map(compared, self._outputs, results), key=lambda found: found.excess)

    def _compare(self, key: Key, actual: Array, *, arbitrate: bool) -> Comparison:
        with np.errstate(over="ignore"):
            expected = self._outputs[key].astype(actual.dtype)
        found = compare(expected, actual)
        if (
            arbitrate
            and not found.agrees
            and found.is_finite
            and self._arbiter.excuses(key, actual, reference=expected)
        ):
            return replace(found, excess=1, wrong=None)
        return found


def _alike(one: Sequence[Array] | None, other: Sequence[Array] | None) -> bool:
    if one is None or other is None:
        return False
    return all(compare(*both).agrees for both in zip(one, other, strict=False))
