"""Weights that differ, and the rows of tables that a sample would have to read to show it."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from math import prod

import numpy as np
import onnx_ir as ir

from poolsmith.errors import PoolsmithError
from poolsmith.runtime.inputs import Aim
from poolsmith.runtime.inputs.roles import role_of
from poolsmith.specs import Array
from poolsmith.verifier.compare.tensors import compare, errors_of, typical_magnitude
from poolsmith.verifier.model_under_test import GraphSlice, ModelUnderTest, is_numpy_type

FEW_VALUES = 8
"""Up to this size a constant is a setting, and is shown in full."""
_BLOCK_VALUES = 2**20
_IDS_AT_ONCE = 1024
_MOST_ROWS = 8
_MOST_POSITIONS = 2048


@dataclass(frozen=True)
class WeightChange:
    name: str
    max_error: float
    rows: tuple[int, ...]
    """Those of the first axis that differ by more than rounding, the worst first."""

    def __str__(self) -> str:
        text = f"weights '{self.name}' differ by up to {self.max_error:.3g}"
        if 0 < len(self.rows) <= _MOST_ROWS:
            rows = ", ".join(map(str, sorted(self.rows)))
            return f"{text}, in row{'s' * (len(self.rows) > 1)} {rows}"
        return text


def weight_change(name: str, a: ir.TensorProtocol, b: ir.TensorProtocol) -> WeightChange | None:
    """For numbers of one shape. They are read a block at a time."""
    one, other = (np.atleast_1d(tensor.numpy()) for tensor in (a, b))
    step = max(_BLOCK_VALUES // max(prod(one.shape[1:]), 1), 1)
    blocks = ((one[i : i + step], other[i : i + step]) for i in range(0, len(one), step))
    change = _change(name, blocks, {a.dtype, b.dtype})
    del one, other
    for tensor in (a, b):
        if isinstance(tensor, ir.ExternalTensor):
            with suppress(BufferError):
                tensor.release()
    return change


def compare_weights(
    a: ModelUnderTest, b: ModelUnderTest, parts: Iterable[tuple[GraphSlice, GraphSlice]]
) -> tuple[list[WeightChange], list[Aim]]:
    """Over the parts of A and B that should give the same tensor, but are not the same."""
    changes: dict[str, WeightChange] = {}
    aims: dict[str, Aim] = {}
    for part_a, part_b in parts:
        ours = _weights(a, part_a)
        found = {}
        for value, other in _counterparts(ours, _weights(b, part_b)):
            change = changes.get(str(value.name)) or weight_change(
                str(value.name), ours[value], other
            )
            if change and change.rows:
                changes[change.name] = found[value] = change
        for table in ours:
            lookups = (n for n, i in table.uses() if n in part_a.nodes and i == 0)
            if not (lookup := next((n for n in lookups if n.op_type in ("Gather", "Slice")), None)):
                continue
            by_position = a.data_dependent.isdisjoint(lookup.inputs)
            change = None if by_position else _lookup_change(a, b, part_a, part_b, str(table.name))
            if change := change or found.get(table):
                rows = [row for row in change.rows if not by_position or row < _MOST_POSITIONS]
                if rows:
                    aims[change.name] = Aim(change.name, rows[:_MOST_ROWS], by_position)
    return list(changes.values()), list(aims.values())


def _weights(tested: ModelUnderTest, part: GraphSlice) -> dict[ir.Value, ir.TensorProtocol]:
    reads = (v for node in part.nodes for v in tested.reads[node] if v not in tested.variables)
    return {
        value: tensor
        for value in reads
        if (tensor := ir.convenience.get_const_tensor(value)) is not None
        and tensor.size > FEW_VALUES
        and is_numpy_type(tensor.dtype)
        and tensor.dtype is not ir.DataType.STRING
    }


def _counterparts(
    a: dict[ir.Value, ir.TensorProtocol], b: dict[ir.Value, ir.TensorProtocol]
) -> Iterator[tuple[ir.Value, ir.TensorProtocol]]:
    """By name, or as the only ones of their shape."""
    for value, tensor in a.items():
        alike = [other for other in b if b[other].shape == tensor.shape]
        named = [other for other in alike if other.name == value.name]
        is_alone = len(alike) == sum(own.shape == tensor.shape for own in a.values()) == 1
        if named or is_alone:
            other = b[(named or alike)[0]]
            is_alike = other.dtype.is_floating_point() == tensor.dtype.is_floating_point()
            if other is not tensor and is_alike:
                yield value, other


def _lookup_change(
    a: ModelUnderTest, b: ModelUnderTest, part_a: GraphSlice, part_b: GraphSlice, name: str
) -> WeightChange | None:
    """Looks up every row in both models, however each stores its table."""
    if len(part_a.inputs) != 1 or len(part_b.inputs) != 1:
        return None
    ids = part_a.inputs[0]
    if not (rows := role_of(ids).rows) or not ids.shape or not ids.dtype:
        return None
    count = min(rows, _IDS_AT_ONCE)
    batches = np.arange(-(-rows // count) * count) % rows
    batches = batches.astype(ids.dtype.numpy()).reshape(-1, *[1] * (len(ids.shape) - 1), count)

    def looked_up(tested: ModelUnderTest, part: GraphSlice) -> Iterator[Array]:
        run = tested.open(tested.extract(part, {part.inputs[0]: batches[0]}), native=False)
        for batch in batches:
            (result,) = run({str(part.inputs[0].name): batch})
            if result.shape[: batch.ndim] != batch.shape:
                raise PoolsmithError("it gives no row for each index")
            yield result.reshape(count, -1)

    blocks = zip(looked_up(a, part_a), looked_up(b, part_b), strict=True)
    try:
        change = _change(name, blocks, part_a.types | part_b.types)
    except PoolsmithError:
        return None
    return change and WeightChange(name, change.max_error, tuple(r % rows for r in change.rows))


def _change(
    name: str,
    blocks: Iterable[tuple[Array, Array]],
    types: set[ir.DataType] | set[ir.DataType | None],
) -> WeightChange | None:
    largest, scores = 0.0, []
    for one, other in blocks:
        found = compare(one, other, types=types)
        if not found.is_comparable:
            return None
        largest = max(largest, found.max_error)
        score = np.zeros(len(one))
        if found.wrong is not None and not found.agrees:
            errors = np.where(found.wrong, errors_of(one, other), 0).reshape(len(one), -1)
            score = errors.max(axis=1) / (typical_magnitude(one) or 1)
        scores.append(score)
    if not largest:
        return None
    score = np.concatenate(scores)
    rows = np.argsort(-score, kind="stable")[: np.count_nonzero(score)]
    return WeightChange(name, largest, tuple(rows.tolist()))
