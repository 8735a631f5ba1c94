"""Checks for a layer's attributes, which may come straight from JSON."""

from collections.abc import Collection, Mapping, Sequence
from numbers import Integral, Real
from reprlib import repr as brief
from typing import NotRequired, TypedDict, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from poolsmith.errors import InvalidAttributeError
from poolsmith.specs import Dim, Quantization, Shape
from poolsmith.specs.window import MAX_WINDOW_VALUE

MAX_RANK = 32

_Name = TypeVar("_Name", bound=str)


class QuantizationInfo(TypedDict):
    """`real = (code - offset) * scale`."""

    scale: float
    offset: NotRequired[int]


def refusal(attribute: str, expected: str, value: object) -> InvalidAttributeError:
    return InvalidAttributeError(attribute, f"must be {expected}, got {brief(value)}")


def choice(attribute: str, value: object, names: Collection[_Name]) -> _Name:
    for name in names:
        if name == value:
            return name
    raise refusal(attribute, f"one of {', '.join(names)}", value)


def flag(attribute: str, value: object) -> bool:
    if value not in (False, True):
        raise refusal(attribute, "true or false", value)
    return bool(value)


def integer(
    attribute: str, value: object, least: int = -MAX_WINDOW_VALUE, most: int = MAX_WINDOW_VALUE
) -> int:
    if isinstance(value, float) and value.is_integer():  # JSON has one type of number.
        value = int(value)
    if not isinstance(value, Integral) or isinstance(value, bool):
        raise refusal(attribute, "an integer", value)
    if not least <= int(value) <= most:
        raise refusal(attribute, f"between {least} and {most}", value)
    return int(value)


def items(attribute: str, value: object, *lengths: int) -> Sequence[object]:
    """A list, of one of these lengths if any are given."""
    if not isinstance(value, list | tuple):
        raise refusal(attribute, "a list", value)
    if lengths and len(value) not in lengths:
        raise refusal(attribute, f"a list of {' or '.join(map(str, lengths))} values", value)
    return value


def fields(attribute: str, value: object, *names: str) -> list[object]:
    if not isinstance(value, Mapping) or set(value) != set(names):
        raise refusal(attribute, f"an object with {' and '.join(names)}", value)
    return [value[name] for name in names]


def shape(attribute: str, value: object, *ranks: int, least_size: int = 1) -> Shape:
    def size(item: object) -> Dim:
        if item is None:
            return None
        if not isinstance(item, str):
            return integer(attribute, item, least_size)
        if not item.isprintable() or not item.strip() or item.strip().lstrip("-").isdigit():
            raise refusal(attribute, "made of unquoted integers, names and nulls", value)
        return item

    sizes = items(attribute, value, *ranks)
    if len(sizes) > MAX_RANK:
        raise refusal(attribute, f"of rank {MAX_RANK} at most", value)
    return tuple(map(size, sizes))


def quantizations(
    dtype: DTypeLike, of_input: QuantizationInfo | None, of_output: QuantizationInfo | None
) -> tuple[Quantization, Quantization] | None:
    """Those of the input and the output, which defaults to the input's. Floats have none."""
    if np.dtype(dtype).kind == "f":
        if of_input is None and of_output is None:
            return None
        attribute = "output_quantization" if of_input is None else "input_quantization"
        raise InvalidAttributeError(attribute, "is given, but 'dtype' is not a quantised type")
    if of_input is None:
        raise InvalidAttributeError("input_quantization", "is required for a quantised 'dtype'")
    source = _quantization("input_quantization", of_input, dtype)
    if of_output is None:
        return source, source
    return source, _quantization("output_quantization", of_output, dtype)


def _quantization(attribute: str, value: object, dtype: DTypeLike) -> Quantization:
    completed = {"offset": 0, **value} if isinstance(value, Mapping) else value
    scale, offset = fields(attribute, completed, "scale", "offset")
    floats, codes = np.finfo(np.float32), np.iinfo(np.dtype(dtype).name)
    if not isinstance(scale, Real) or scale < float(floats.tiny) or not scale <= float(floats.max):
        raise refusal(f"{attribute}.scale", "a positive float32 number", scale)
    zero_point = integer(f"{attribute}.offset", offset, codes.min, codes.max)
    return Quantization(float(np.float32(float(scale))), zero_point)
