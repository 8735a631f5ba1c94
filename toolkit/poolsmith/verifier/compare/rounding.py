"""How much rounding alone can move a result, measured by moving the inputs that much.

No fixed tolerance fits a sum that cancels, a normalisation of a flat row, or a value halfway
between two 8-bit codes. These measurements run only after the fixed one has failed.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

import numpy as np
import onnx_ir as ir

from poolsmith.specs import Array
from poolsmith.verifier.compare.tensors import errors_of, is_float

Key = TypeVar("Key")

SCALE_NUDGES = (1 - 2e-4, 1 + 2e-4)
"""A code may be off by one only if so small a change of its scale would round it the other way."""

_OUTPUT_SCALES = {
    "QuantizeLinear": 1,
    "QLinearConcat": 0,
    "QLinearAdd": 6,
    "QLinearConv": 6,
    "QLinearMatMul": 6,
    "QLinearMul": 6,
    "QGemm": 7,
    "QLinearWhere": 7,
}


def output_scale_index(node: ir.Node) -> int | None:
    """Which input is the scale of the codes that the node rounds to, if it does."""
    usual = 3 if node.op_type.startswith(("QLinear", "Quantized")) else None
    index = _OUTPUT_SCALES.get(node.op_type, usual)
    return index if index is not None and index < len(node.inputs) and node.inputs[index] else None


def nudge_scales(model: ir.Model, factor: float) -> None:
    """Multiplies the output scale of every quantising node, and no other use of that scale."""
    for number, node in enumerate(list(model.graph)):
        index = output_scale_index(node)
        if index is None or (scale := node.inputs[index]) is None:
            continue
        dtype = (scale.dtype or ir.DataType.FLOAT).numpy()
        constant = ir.node("Constant", [], {"value": ir.tensor(np.array(factor, dtype))})
        product = ir.node("Mul", [scale, constant.outputs[0]])
        constant.outputs[0].name = f"poolsmith.nudge.{number}"
        product.outputs[0].name = f"poolsmith.nudged.{number}"
        model.graph.insert_before(node, [constant, product])
        node.replace_input_with(index, product.outputs[0])


def perturbed(
    tensors: Mapping[Key, Array], ulps: float, draws: int = 2
) -> Iterator[dict[Key, Array]]:
    """Copies whose floats have moved by `ulps` of float32: all up, all down, then at random."""
    if not any(map(is_float, tensors.values())):
        return
    rng = np.random.default_rng(0)
    for direction in (1, -1, *[0] * draws):
        yield {
            key: _moved(x, ulps, direction or rng.random(x.shape, np.float32) * 2 - 1)
            for key, x in tensors.items()
        }


def rounding_slack(
    result: Array,
    tensors: Mapping[Key, Array],
    compute: Callable[[Mapping[Key, Array], float], Array],
    *,
    quantizes: bool,
) -> Array:
    """How far each element of `result` moves. `compute` takes inputs and a factor for scales."""
    slack = np.zeros(result.shape, np.float32)
    for moved in _variations(result, tensors, compute, quantizes):
        if moved.shape == result.shape:
            slack = np.maximum(slack, np.nan_to_num(errors_of(result, moved), posinf=0))
    return slack


def _variations(
    result: Array,
    tensors: Mapping[Key, Array],
    compute: Callable[[Mapping[Key, Array], float], Array],
    quantizes: bool,
) -> Iterator[Array]:
    if quantizes:
        yield from (compute(tensors, factor) for factor in SCALE_NUDGES)
    # Indices and comparisons are exact: on the same inputs, even a tie has one right answer.
    if is_float(result):
        terms = max((x.size for x in tensors.values()), default=0) / max(result.size, 1)
        ulps = min(max(terms / 16, 8), 1024)
        yield from (compute(moved, 1.0) for moved in perturbed(tensors, ulps))


def _moved(x: Array, ulps: float, direction: Array | int) -> Array:
    if not is_float(x):
        return x
    # float16 is summed in float32, so it is rounded about once however long the sum.
    step = np.finfo(x.dtype).eps.item() * (ulps if x.itemsize > 2 else 1)
    with np.errstate(all="ignore"):
        moved = np.asarray(x + np.abs(x) * (step * direction), x.dtype)
    return np.where(np.isfinite(moved), moved, x)
