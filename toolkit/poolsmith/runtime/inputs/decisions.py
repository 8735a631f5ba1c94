"""Where a graph holds a tensor against a constant, and which input would move that tensor."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from math import inf, isfinite, isnan, nan

import numpy as np
import onnx_ir as ir

from poolsmith.graph import attributes_of
from poolsmith.graph.traversal import producer
from poolsmith.runtime.inputs.roles import CARRIERS, ORDERINGS
from poolsmith.specs import Array

Scalar = float | str
Column = int | None
"""A place along the last axis, or None for any."""

_MOST_CONSTANTS = 16
_KEYS = ("cats_strings", "cats_int64s", "keys_strings", "keys_int64s", "keys_floats", "keys_tensor")
_ENCODERS = ("OneHotEncoder", "LabelEncoder", "CategoryMapper")
_KEEP_COLUMNS = frozenset(
    {"Cast", "CastLike", "Flatten", "Identity", "Imputer", "Reshape", "Squeeze", "Unsqueeze"}
)


@dataclass(frozen=True)
class Span:
    """The numbers between two bounds, or just one number, NaN or string if both are that."""

    low: Scalar = -inf
    high: Scalar = inf

    @classmethod
    def at(cls, value: Scalar) -> "Span":
        return cls(value, value)

    @property
    def is_missing(self) -> bool:
        return not isinstance(self.low, str) and isnan(self.low)

    @property
    def middle(self) -> Scalar:
        if isinstance(self.low, str) or isinstance(self.high, str) or self.low == self.high:
            return self.low
        if self.is_missing:
            return nan
        if isfinite(self.low) == isfinite(self.high):
            return (self.low + self.high) / 2 if isfinite(self.low) else 0.0
        bound, way = (self.low, 1) if isfinite(self.low) else (self.high, -1)
        return bound + way * (abs(bound) / 2 or 1)

    def holds(self, values: Array) -> Array:
        if self.is_missing:
            return np.asarray(values != values)
        if self.low == self.high:
            return np.asarray(values == self.low)
        return np.asarray((values > self.low) & (values < self.high))

    def __str__(self) -> str:
        if self.is_missing or self.low == self.high:
            return "NaN" if self.is_missing else scalar_text(self.low)
        if self == Span():
            return "finite"
        if self.low == -inf or self.high == inf:
            return f"above {self.low:g}" if self.high == inf else f"below {self.high:g}"
        return f"between {self.low:g} and {self.high:g}"


@dataclass(frozen=True)
class Decision:
    node: ir.Node
    operand: ir.Value
    constant: Scalar
    spans: tuple[Span, ...]
    """Where the operand has to be, for the constant to have played its part."""
    outcome: Hashable = None
    """What an encoder makes of the constant."""
    column: Column = None

    @property
    def is_choice(self) -> bool:
        """Whether the constant is one of a few values that the operand is meant to have."""
        return self.spans == (Span.at(self.constant),) and not self.spans[0].is_missing


@dataclass(frozen=True)
class Origin:
    """An input that a tensor follows, as `gain * input + offset`."""

    input: ir.Value
    column: Column = None
    gain: float = 1.0
    offset: float = 0.0
    is_direct: bool = True
    """Otherwise nodes lie between that mix or bend the values, and the input is only a lead."""
    categories: tuple[tuple[Scalar, float], ...] = ()
    """If an encoder lies between: each category, with the value that it gives the tensor."""

    @property
    def is_plain(self) -> bool:
        """Whether the tensor holds the input's own values."""
        return self.is_direct and (self.gain, self.offset) == (1, 0) and not self.categories

    def value_for(self, wanted: Scalar) -> Scalar:
        is_same = isinstance(wanted, str) or (self.gain, self.offset) == (1, 0)
        return wanted if is_same else (float(wanted) - self.offset) / self.gain


def decisions(model: ir.Model) -> list[Decision]:
    return [found for node in model.graph.all_nodes() for found in _decisions(node)]


def origin_of(value: ir.Value, column: Column = None) -> Origin | None:
    """Goes back along the first operands that vary. None if that ends at a size or a weight."""
    origin = Origin(value, column)
    while node := origin.input.producer():
        varying = [v for v in node.inputs if v is not None and not _is_stored(v)]
        if not varying or node.op_type in ("Shape", "Size"):
            return None
        origin = _before(node, origin, varying) or Origin(varying[0], is_direct=False)
    value = origin.input
    is_fed = value.is_graph_input() and not value.is_initializer()
    return origin if is_fed else None


def constant_of(value: ir.Value | None, most: int = _MOST_CONSTANTS) -> Array | None:
    """A small stored tensor, also behind the Cast or Unsqueeze that an exporter puts after it."""
    sign = 1
    while value and (node := value.producer()) and node.op_type in _KEEP_COLUMNS | {"Neg"}:
        value, sign = node.inputs[0], -sign if node.op_type == "Neg" else sign
    if value is None or not _is_stored(value):
        return None
    tensor = ir.convenience.get_const_tensor(value)
    if tensor is None or not 0 < tensor.size <= most:
        return None
    if tensor.dtype is ir.DataType.STRING:
        return np.array([_text(item) for item in tensor.numpy().flat], object)
    array = tensor.numpy().ravel()
    return sign * array.astype(np.int64 if array.dtype.kind in "iub" else np.float64)


def scalar_text(value: Scalar) -> str:
    return repr(value) if isinstance(value, str | int) else f"{value:g}"


def _is_stored(value: ir.Value) -> bool:
    node = value.producer()
    if node is None:
        return value.is_initializer()
    return node.op_type == "Constant" and "sparse_value" not in node.attributes


def _text(item: object) -> object:
    return item.decode(errors="replace") if isinstance(item, bytes) else item


def _decisions(node: ir.Node) -> Iterator[Decision]:
    op, operands = node.op_type, [value for value in node.inputs if value is not None]
    if op in ORDERINGS or op in ("Equal", "Min", "Max", "Clip"):
        constants = [constant_of(value) for value in node.inputs]
        varying = [v for v, c in zip(node.inputs, constants, strict=True) if v and c is None]
        if op == "Clip" and len(node.inputs) == 1:
            bounds = (node.attributes.get_float(name) for name in ("min", "max"))
            constants += [None if bound is None else np.array([bound]) for bound in bounds]
        for place, numbers in enumerate(constants if varying else ()):
            listed = [] if numbers is None else numbers.tolist()
            is_row = len(listed) > 1 and _width(node.inputs[place]) == len(listed) == _width(
                varying[0]
            )
            for column, c in enumerate(listed):
                if isinstance(c, str) or isfinite(c):
                    spans = _spans(op, place, c)
                    yield Decision(node, varying[0], c, spans, column=column if is_row else None)
    elif op in ("Binarizer", "ThresholdedRelu"):
        c = attributes_of(node).get("threshold" if node.domain else "alpha", float(not node.domain))
        yield Decision(node, operands[0], c, _spans("Greater", 1, c))
    elif op in ("IsNaN", "Imputer"):
        given = attributes_of(node)
        c = given.get("replaced_value_float", given.get("replaced_value_int64", 0))
        c = nan if op == "IsNaN" or isnan(c) else c
        fills = (*given.get("imputed_value_floats", ()), *given.get("imputed_value_int64s", ()))
        for column, fill in enumerate(fills) if len(fills) > 1 else [(None, fills)]:
            yield Decision(node, operands[0], c, (Span.at(c), Span()), fill, column)
    elif op in _ENCODERS:
        yield from _categories(node, operands[0])


def _spans(op: str, place: int, constant: Scalar) -> tuple[Span, ...]:
    below, above = Span(high=constant), Span(low=constant)
    if op == "Equal":
        return (Span.at(constant),)
    if op in ORDERINGS:
        return below, above
    return (below,) if op == "Max" or (op, place) == ("Clip", 1) else (above,)


def _categories(node: ir.Node, operand: ir.Value) -> Iterator[Decision]:
    lists = {
        name: [_text(item) for item in np.ravel(items).tolist()]
        for name, items in attributes_of(node).items()
        if name in _KEYS or name.startswith("values_")
    }
    takes_text = operand.dtype is ir.DataType.STRING
    fitting = (
        n for n in lists if n in _KEYS and (n == "keys_tensor" or ("str" in n) == takes_text)
    )
    keys = lists.pop(next(fitting, ""), [])
    outcomes = next(iter(lists.values()), range(len(keys)))
    for key, outcome in zip(keys, outcomes, strict=False):
        yield Decision(node, operand, key, (Span.at(key),), outcome)  # type: ignore[arg-type]


def _before(node: ir.Node, after: Origin, varying: list[ir.Value]) -> Origin | None:
    """The origin one node earlier, if that node only moves values, scales them or shifts them."""
    op, column, x = node.op_type, after.column, varying[0]
    if op in _KEEP_COLUMNS:
        return replace(after, input=x)
    if op == "Concat" and column is not None:
        for part in filter(None, node.inputs):
            if (width := _width(part)) is None:
                return None
            if column < width:
                return replace(after, input=part, column=column)
            column -= width
    if op in _ENCODERS and not after.categories:
        return _before_encoder(node, after, x)
    if op in ("ArrayFeatureExtractor", "Gather") and _picks_columns(node):
        picked = constant_of(node.inputs[1], most=2**16)
        if picked is not None and (column or 0) < picked.size:
            is_known = column is not None or picked.size == 1
            return replace(after, input=x, column=int(picked[column or 0]) if is_known else None)
    if (op in CARRIERS and x is node.inputs[0]) or op in ("Abs", "Concat"):
        return replace(after, input=x, column=column if op == "Abs" else None)
    if not (line := _line(node, x, column or 0)) or not line[0]:
        return None
    gain, offset = after.gain * line[0], after.gain * line[1] + after.offset
    return replace(after, input=x, gain=gain, offset=offset)


def _before_encoder(node: ir.Node, after: Origin, x: ir.Value) -> Origin | None:
    codes, column = {each.constant: each.outcome for each in _categories(node, x)}, after.column
    if node.op_type == "OneHotEncoder":
        if column is None or not codes:
            return None
        column, hot = divmod(column, len(codes))
        codes = {key: code == hot for key, code in codes.items()}
    numbers = ((key, code) for key, code in codes.items() if isinstance(code, int | float))
    categories = tuple((key, after.gain * code + after.offset) for key, code in numbers)
    return (
        Origin(x, column, is_direct=after.is_direct, categories=categories) if categories else None
    )


def _width(value: ir.Value | None) -> int | None:
    """The size of the last axis, which ONNX does not infer behind some of its ML operators."""
    if value and value.shape and isinstance(width := value.shape[-1], int):
        return width
    node = producer(value, "Cast", "ai.onnx.ml.Imputer", "ai.onnx.ml.Scaler")
    return _width(node.inputs[0]) if node else None


def _picks_columns(node: ir.Node) -> bool:
    rank = len(node.inputs[0].shape or ()) if node.inputs[0] else 0
    return bool(node.domain) or node.attributes.get_int("axis", 0) in (-1, rank - 1)


def _line(node: ir.Node, x: ir.Value, column: int) -> tuple[float, float] | None:
    """The gain and the offset that the node applies to that column of `x`."""
    if node.op_type == "Scaler":
        given = attributes_of(node)
        scale, offset = (given[name][column % len(given[name])] for name in ("scale", "offset"))
        return scale, -offset * scale
    if node.op_type not in ("Add", "Sub", "Mul", "Div"):
        return (-1, 0) if node.op_type == "Neg" else None
    is_first = node.inputs[0] is x
    if (numbers := constant_of(node.inputs[is_first], most=2**12)) is None:
        return None
    c = float(numbers[column % numbers.size])
    if node.op_type == "Div":
        return (1 / c, 0) if is_first and c else None
    return {"Add": (1, c), "Sub": (1, -c) if is_first else (-1, c), "Mul": (c, 0)}[node.op_type]
