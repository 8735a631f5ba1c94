"""MindSpore 2.10: `AvgPool`, with the `pad` and `round_mode` that only its C++ primitive has."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import onnx_ir as ir

from poolsmith.dialects import arguments
from poolsmith.dialects.lowering import Axis, Layer, Pooling, Rounding
from poolsmith.errors import InvalidAttributeError
from poolsmith.graph.builder import Builder
from poolsmith.specs import PoolKind, Shape

Format = Literal["NCHW", "NHWC"]


def avg_pool(
    input_shape: Shape,
    kernel_size: int | Sequence[int] = 1,
    strides: int | Sequence[int] = 1,
    pad_mode: str = "valid",
    data_format: Format | None = None,
    *,
    format: Format | None = None,
    pad: Sequence[int] = (0, 0, 0, 0),
    round_mode: str = "floor",
    dtype: Literal["float16", "float32", "float64"] = "float32",
) -> Layer:
    """`AvgPool`. `format` is the C++ name of `data_format`; `pad` is top, bottom, left, right."""
    element = np.dtype(arguments.choice("dtype", dtype, ["float16", "float32", "float64"]))
    shape = arguments.shape("input_shape", input_shape, 4)
    channels_last = _layout(data_format, format) == "NHWC"
    sizes = shape[1:3] if channels_last else shape[2:]
    kernel, stride = _pair("kernel_size", kernel_size), _pair("strides", strides)
    mode = _name("pad_mode", pad_mode, "valid", "same", "pad")
    rounding = Rounding[_name("round_mode", round_mode, "floor", "ceil").upper()]
    top, bottom, left, right = (
        arguments.integer("pad", item, least=0) for item in arguments.items("pad", pad, 4)
    )
    needs_lite = any(pad) or rounding is Rounding.CEIL
    warnings = []
    if mode == "same":
        axes = tuple(map(Axis.same, sizes, kernel, stride))
        if needs_lite:
            warnings.append("pad_mode 'same' ignores pad and round_mode.")
    else:
        pads = (top, bottom), (left, right)
        axes = tuple(map(Axis.padded, sizes, kernel, stride, pads, [rounding] * 2))
        if mode == "pad" or needs_lite:
            axes = tuple(replace(axis, count=replace(axis.count, least=1)) for axis in axes)
            warnings.append("Only MindSpore Lite uses pad and round_mode; this is Lite's shape.")
    if any(axis.output_size == 0 for axis in axes):
        raise InvalidAttributeError("kernel_size", f"{kernel} is larger than the input {[*sizes]}")

    pooling = Pooling(PoolKind.AVERAGE, shape, axes, channels_last)
    if channels_last:
        warnings.append("MindSpore infers NHWC shapes, but its CPU kernel refuses that format.")
    if pooling.may_have_empty_windows:
        warnings.append("A window without data gives NaN.")
    if element == np.float64:
        warnings.append("float64 results have float32 precision.")

    def emit(builder: Builder, x: ir.Value) -> ir.Value:
        means = pooling.average(builder, builder.cast(x, element, np.float32))
        return builder.cast(means, np.float32, element)

    return Layer(
        "mindspore AvgPool",
        element,
        shape,
        pooling.output_shape,
        pooling.spec,
        emit,
        axes,
        tuple(pooling.differences()),
        tuple(warnings),
    )


def _layout(data_format: object, format: object) -> str:
    if format is None:
        layout = "NCHW" if data_format is None else data_format
        return arguments.choice("data_format", layout, ["NCHW", "NHWC"])
    if data_format not in (None, format):
        raise InvalidAttributeError("format", "and 'data_format' are one attribute, but differ")
    return arguments.choice("format", format, ["NCHW", "NHWC"])


def _pair(attribute: str, value: object) -> list[int]:
    """One value, a pair, or four values of which the first two are ignored."""
    listed = isinstance(value, list | tuple)
    values = arguments.items(attribute, value, 2, 4) if listed else [value] * 2
    if any(isinstance(item, float) for item in values):
        raise arguments.refusal(attribute, "written without a decimal point", value)
    return [arguments.integer(attribute, item, least=1) for item in values][-2:]


def _name(attribute: str, value: object, *names: str) -> str:
    return arguments.choice(attribute, value.lower() if isinstance(value, str) else value, names)
