"""ONNX's own attributes, to a spec and back."""

from collections.abc import Mapping
from typing import Any

from poolsmith.errors import InvalidAttributeError, PoolsmithError
from poolsmith.specs import PoolKind, PoolSpec, ReduceKind, ReduceSpec, Shape, Spec, Window

Attributes = Mapping[str, Any]

POOLS = {"MaxPool": PoolKind.MAX, "AveragePool": PoolKind.AVERAGE, "LpPool": PoolKind.LP}
GLOBAL_POOLS = {
    "GlobalMaxPool": ReduceKind.MAX,
    "GlobalAveragePool": ReduceKind.MEAN,
    "GlobalLpPool": ReduceKind.LP,
}
REDUCTIONS = {f"Reduce{kind}": kind for kind in ReduceKind if kind is not ReduceKind.LP}

_AUTO_PADS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")


def infer(op_type: str, attributes: Attributes, input_shape: Shape) -> Spec:
    """The spec of a stock operator. `axes` is an attribute here, whichever way the node has it."""
    if op_type in POOLS:
        return pool_spec(POOLS[op_type], attributes, input_shape)
    if op_type in GLOBAL_POOLS:
        return global_pool_spec(GLOBAL_POOLS[op_type], attributes, input_shape)
    return reduce_spec(REDUCTIONS[op_type], attributes, input_shape)


def pool_spec(kind: PoolKind, attributes: Attributes, input_shape: Shape) -> PoolSpec:
    return PoolSpec(
        kind,
        input_shape,
        _windows(attributes),
        channels_last=bool(attributes.get("channels_last", 0)),
        count_include_pad=bool(attributes.get("count_include_pad", 0)),
        p=attributes.get("p", 2),
    )


def global_pool_spec(kind: ReduceKind, attributes: Attributes, input_shape: Shape) -> ReduceSpec:
    rank = len(input_shape)
    if rank < 3:
        raise PoolsmithError(f"a global pool needs an input of rank 3 or more, got rank {rank}")
    axes = range(1, rank - 1) if attributes.get("channels_last") else range(2, rank)
    return ReduceSpec(kind, input_shape, tuple(axes), p=attributes.get("p", 2))


def reduce_spec(kind: ReduceKind, attributes: Attributes, input_shape: Shape) -> ReduceSpec:
    axes = tuple(attributes.get("axes", ()))
    if not axes and not attributes.get("noop_with_empty_axes"):
        axes = tuple(range(len(input_shape)))
    return ReduceSpec(kind, input_shape, axes, keepdims=bool(attributes.get("keepdims", 1)))


def pool_attributes(spec: PoolSpec) -> dict[str, Any]:
    """The attributes that spell `spec`. Those that older opsets lack appear only if they matter."""
    windows = spec.windows
    attributes: dict[str, Any] = {
        "kernel_shape": [window.kernel for window in windows],
        "strides": [window.stride for window in windows],
    }
    if same := next((window.pads for window in windows if isinstance(window.pads, str)), None):
        attributes["auto_pad"] = same
    else:
        attributes["pads"] = [window.pads[side] for side in (0, 1) for window in windows]
    if any(window.dilation > 1 for window in windows):
        attributes["dilations"] = [window.dilation for window in windows]
    if any(window.ceil_mode for window in windows):
        attributes["ceil_mode"] = 1
    if spec.kind is PoolKind.AVERAGE:
        attributes["count_include_pad"] = int(spec.count_include_pad)
    if spec.kind is PoolKind.LP:
        attributes["p"] = int(spec.p)
    return attributes


def _windows(attributes: Attributes) -> tuple[Window, ...]:
    kernel = attributes.get("kernel_shape")
    if not kernel:
        raise InvalidAttributeError("kernel_shape", "is required")
    rank = len(kernel)
    strides = _per_axis(attributes, "strides", rank, default=1)
    dilations = _per_axis(attributes, "dilations", rank, default=1)
    pads = _per_axis(attributes, "pads", 2 * rank, default=0)
    auto_pad: Any = attributes.get("auto_pad") or "NOTSET"
    if auto_pad not in _AUTO_PADS:
        raise InvalidAttributeError("auto_pad", f"must be one of {_AUTO_PADS}, got {auto_pad!r}")

    def window(axis: int) -> Window:
        geometry = kernel[axis], strides[axis], dilations[axis]
        if auto_pad == "NOTSET":
            ceil_mode = bool(attributes.get("ceil_mode", 0))
            return Window(*geometry, (pads[axis], pads[rank + axis]), ceil_mode)
        return Window(*geometry, (0, 0) if auto_pad == "VALID" else auto_pad)

    return tuple(map(window, range(rank)))


def _per_axis(attributes: Attributes, name: str, length: int, *, default: int) -> list[int]:
    values = list(attributes.get(name) or [default] * length)
    if len(values) != length:
        raise InvalidAttributeError(name, f"needs {length} values, got {len(values)}")
    return values
