"""Runs a region's program in float64, one whole tensor at a time."""

from collections.abc import Sequence
from math import prod

import numpy as np
from onnx_ir import DataType

from poolsmith.errors import InvalidAttributeError
from poolsmith.operators.definition import BYTES
from poolsmith.operators.regions.primitives import FOLDS, MAPS, POOLS
from poolsmith.operators.regions.program import Program, Statement
from poolsmith.specs import Array

_FLOAT32_MAX = float(np.finfo(np.float32).max)


def evaluate(program: Program, inputs: Sequence[Array]) -> tuple[Array, ...]:
    """Floats come back as float64."""
    last_reads = {i: at for at, s in enumerate(program.statements) for i in s.operands}
    values: dict[int, Array] = {}
    for position, statement in enumerate(program.statements):
        try:
            values[position] = _value(statement, [values[i] for i in statement.operands], inputs)
        except (IndexError, TypeError, ValueError) as error:
            problem = f"does not fit its inputs at statement {position}: {error}"
            raise InvalidAttributeError("program", problem) from error
        for operand in set(statement.operands):
            if last_reads[operand] == position:
                del values[operand]
    return tuple(values[at] for at, s in enumerate(program.statements) if s.name == "output")


def _value(statement: Statement, operands: list[Array], inputs: Sequence[Array]) -> Array:
    name, given = statement.name, statement.integers
    if name in MAPS:
        return _in_range(MAPS[name][1](*operands))
    if name in FOLDS:
        return _in_range(FOLDS[name](operands[0], given))
    if name in POOLS:
        return POOLS[name](operands[0], given)
    match name, operands:
        case "input", []:
            return np.asarray(inputs[given[0]], np.float64)
        case "input_sizes", []:
            return inputs[given[0]].ravel()
        case "constant", []:
            return np.array(given[0] % 2**32, np.uint32).view(np.float32).astype(np.float64)
        case "sizes", []:
            return np.array(given, np.int64)
        case "shape", [x]:
            return np.array(x.shape, np.int64)
        case "reshape", [x, sizes]:
            return x.reshape(_reshaped(x.shape, sizes.tolist(), allow_zero=bool(given[0])))
        case "expand", [x, sizes]:
            return np.broadcast_to(x, np.broadcast_shapes(x.shape, sizes.tolist()))
        case "transpose", [x]:
            return x.transpose(given)
        case "squeeze", [x]:
            return x.squeeze(given)
        case "unsqueeze", [x]:
            return np.expand_dims(x, given)
    dtype = DataType(given[0])
    if dtype in BYTES:
        limits = np.iinfo(dtype.numpy())
        codes = MAPS["saturate"][1](np.rint(operands[0]), limits.min, limits.max)
        return np.asarray(codes, dtype.numpy())
    return operands[0] if dtype.is_floating_point() else operands[0].astype(dtype.numpy())


def _in_range(result: Array) -> Array:
    """With float64's digits but float32's range, so that infinities arise where the source's do."""
    wide = np.asarray(result, np.float64)
    return (
        np.where(beyond, wide * np.inf, wide)
        if (beyond := abs(wide) > _FLOAT32_MAX).any()
        else wide
    )


def _reshaped(shape: Sequence[int], wanted: Sequence[int], *, allow_zero: bool) -> list[int]:
    sizes = [shape[i] if size == 0 and not allow_zero else size for i, size in enumerate(wanted)]
    if 0 in sizes and -1 in sizes:  # NumPy cannot tell the rest of an empty tensor.
        sizes[sizes.index(-1)] = prod(filter(None, shape)) // -prod(filter(None, sizes))
    return sizes
