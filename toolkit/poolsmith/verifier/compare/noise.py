"""Whether a difference in the outputs is only rounding that the model itself amplifies.

An ArgMax near a tie, or a value halfway between two 8-bit codes, turns a last-bit difference into
a large one. This is asked only once every changed node has been found right on its own.
"""

from collections.abc import Iterator, Mapping
from math import inf

import numpy as np
import onnx_ir as ir

from poolsmith.errors import PoolsmithError
from poolsmith.runtime.inputs import Feeds
from poolsmith.verifier.compare.outputs import Outputs, named_outputs
from poolsmith.verifier.compare.rounding import output_scale_index, perturbed
from poolsmith.verifier.compare.tensors import Comparison, compare, errors_of, is_float
from poolsmith.verifier.model_under_test import ModelUnderTest, Runner

_Key = tuple[str, str]

_MARGIN = 4
_INPUT_ULPS = 64
"""About the rounding error that a deep float32 network gathers."""
_COARSE_TYPES = {ir.DataType.FLOAT16, ir.DataType.BFLOAT16}
_MOVERS = ("Cast", "Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze")


def unexplained(
    a: ModelUnderTest,
    b: ModelUnderTest,
    run_a: Runner,
    feeds: Feeds,
    expected: Outputs,
    differing: Mapping[_Key, Comparison],
    *,
    changes_are_exact: bool,
) -> dict[_Key, Comparison]:
    """Those of the differing outputs that rounding cannot be shown to move so far."""
    left = {key: found for key, found in differing.items() if not _within_a_code(a, key[0], found)}
    noises = _noises(a, b, run_a, feeds, expected, changes_are_exact)
    while left and (noise := next(noises, None)):
        one, other = noise
        for key, found in list(left.items()):
            comparable = key in one and key in other and found.expected.dtype == found.actual.dtype
            if comparable and _distance(found) <= _MARGIN * _distance(
                compare(one[key], other[key])
            ):
                del left[key]
    return left


def moved_by_optimizer(tested: ModelUnderTest, feeds: Feeds, outputs: Outputs, key: _Key) -> bool:
    """Whether this output changes when onnxruntime's graph optimisations are turned off."""
    plain = _unoptimized(tested, feeds)
    return key in plain and key in outputs and not compare(plain[key], outputs[key]).agrees


def _noises(
    a: ModelUnderTest,
    b: ModelUnderTest,
    run_a: Runner,
    feeds: Feeds,
    expected: Outputs,
    changes_are_exact: bool,
) -> Iterator[tuple[Outputs, Outputs]]:
    """Pairs of outputs that are known to differ by rounding alone, the cheapest first."""
    for moved in perturbed(feeds, _INPUT_ULPS, draws=4):
        try:
            yield expected, named_outputs(a, run_a(moved))
        except PoolsmithError:
            continue
    coarse = _is_coarse(a) or _is_coarse(b)
    if not coarse and not changes_are_exact:
        return
    plain_a = _unoptimized(a, feeds)
    yield plain_a, _unoptimized(b, feeds)
    # Otherwise this pair would excuse a fusion that is wrong in A and is prevented in B.
    if coarse or not any(map(is_float, feeds.values())):
        yield plain_a, expected


def _unoptimized(tested: ModelUnderTest, feeds: Feeds) -> Outputs:
    return named_outputs(tested, tested.open(tested.model, native=True)(feeds))


def _distance(comparison: Comparison) -> float:
    """Indices are no nearer for being close, so only floats count by size."""
    if not comparison.max_error or comparison.wrong is None:
        return inf if comparison.max_error else 0
    errors = errors_of(comparison.expected, comparison.actual)
    if not is_float(comparison.expected):
        return int(np.count_nonzero(errors))
    return float(np.linalg.norm(errors.astype(np.float64).ravel()))


def _is_coarse(tested: ModelUnderTest) -> bool:
    return any(value.dtype in _COARSE_TYPES for value in tested.variables) or any(
        "Quantize" in node.op_type or output_scale_index(node) is not None
        for node in tested.model.graph
    )


def _within_a_code(tested: ModelUnderTest, name: str, comparison: Comparison) -> bool:
    node = tested.output(name).producer()
    while node and node.op_type in _MOVERS and node.inputs[0]:
        node = node.inputs[0].producer()
    if node and output_scale_index(node) is not None:
        return comparison.max_error <= 1
    if not node or node.op_type != "DequantizeLinear" or not node.inputs[1]:
        return False
    scale = ir.convenience.get_const_tensor(node.inputs[1])
    return scale is not None and comparison.max_error < 1.5 * scale.numpy().max()
