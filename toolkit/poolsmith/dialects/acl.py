"""Arm Compute Library 24.11: `CLReduceMean`, and `NEPoolingLayer` on uint8 NHWC tensors."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import takewhile
from typing import Literal

import numpy as np
import onnx_ir as ir

from poolsmith.dialects import arguments
from poolsmith.dialects.arguments import QuantizationInfo
from poolsmith.dialects.lowering import Axis, Layer, Pooling, Rounding, sums
from poolsmith.dialects.lowering.coding import Coding
from poolsmith.errors import InvalidAttributeError
from poolsmith.graph.builder import Builder
from poolsmith.specs import PoolKind, ReduceKind, ReduceSpec, Shape

_DTYPES = {"F32": "float32", "F16": "float16", "QASYMM8": "uint8", "QASYMM8_SIGNED": "int8"}
_POOL_TYPES = {"MAX": PoolKind.MAX, "AVG": PoolKind.AVERAGE}
_MAX_RANK = 6
_MAX_REDUCED_AXIS = 3
_EMPTY_COPY = (
    "of 1x1 returns arbitrary bytes for the windows that these pads or 'round' leave empty"
)


def reduce_mean(
    input_shape: Shape,
    reduction_axis: Sequence[int],
    keep_dims: bool,
    *,
    dtype: Literal["F32", "F16", "QASYMM8", "QASYMM8_SIGNED"] = "F32",
    input_quantization: QuantizationInfo | None = None,
    output_quantization: QuantizationInfo | None = None,
) -> Layer:
    """`CLReduceMean`. Shapes are row-major, but axis 0 is the innermost, as in the library."""
    element = np.dtype(_DTYPES[arguments.choice("dtype", dtype, _DTYPES)])
    quantizations = arguments.quantizations(element, input_quantization, output_quantization)
    shape = arguments.shape("input_shape", input_shape, *range(1, _MAX_RANK + 1))
    keeps = arguments.flag("keep_dims", keep_dims)
    axes = _reduced_axes(reduction_axis, shape, keeps)
    spec = ReduceSpec(ReduceKind.MEAN, shape, tuple(axes))
    counted = range(len(shape))[-len(trimmed(shape)) :]
    remaining = [axis for axis in counted if keeps or axis not in axes]
    output_shape = trimmed(tuple(spec.output_shape[axis] for axis in remaining))
    kept = remaining[len(remaining) - len(output_shape) :]

    coding = Coding(element, quantizations, halves_to_even=True)

    def float_means(builder: Builder, x: ir.Value) -> ir.Value:
        for axis in axes:
            size = shape[axis]
            any_order = size in (1, 2) or (axis == axes[0] and coding.sum_is_exact(size))
            x = sums.mean(builder, x, len(shape), [axis], any_order=any_order)
        return x

    def emit(builder: Builder, x: ir.Value) -> ir.Value:
        if quantizations and quantizations[0] != quantizations[1]:
            x = coding.around(float_means)(builder, x)
        else:
            wide = np.dtype(np.int32) if quantizations else element
            x = builder.cast(x, element, wide)
            for axis in axes:
                x = builder.native("ReduceMean", x, axes=[axis])
            x = builder.cast(x, wide, element)
        return builder.squeeze(x, [axis for axis in range(len(shape)) if axis not in kept])

    differences = [f"Axis 0 is the innermost: in ONNX's numbering these axes are {axes}."]
    if len(output_shape) < len(shape) - (0 if keeps else len(axes)):
        differences.append("Outermost axes of size 1 are dropped from the output.")
    warnings = []
    if quantizations and quantizations[0] == quantizations[1]:
        warnings.append("Codes are truncated toward zero after each axis, so their order matters.")
    if len(counted) < len(shape) and min(reduction_axis) < 0:
        warnings.append("Negative axes skip the input's outermost axes of size 1.")
    if any(not isinstance(size, int) for size in (shape[counted[0]], *output_shape[:1])):
        warnings.append("An outermost size of 1 changes the rank: a symbolic one is taken as more.")
    return Layer(
        "acl CLReduceMean",
        element,
        shape,
        output_shape,
        spec,
        emit,
        differences=tuple(differences),
        warnings=tuple(warnings),
    )


def trimmed(shape: Shape) -> Shape:
    """A shape as the library holds it: without outermost sizes of 1, down to one axis."""
    return shape[len(list(takewhile(lambda size: size == 1, shape[:-1]))) :]


def _reduced_axes(reduction_axis: object, shape: Shape, keep_dims: bool) -> list[int]:
    """As positions in the row-major `shape`, in the order in which they are reduced."""
    rank = len(trimmed(shape))
    listed = arguments.items("reduction_axis", reduction_axis, *range(1, rank + 1))
    inner_first = [
        arguments.integer("reduction_axis", axis, -rank, rank - 1) % rank for axis in listed
    ]
    if max(inner_first) > _MAX_REDUCED_AXIS:
        raise arguments.refusal("reduction_axis", "among the four innermost axes", listed)
    if not keep_dims and len(set(inner_first)) < len(inner_first):
        raise arguments.refusal("reduction_axis", "free of repeats unless 'keep_dims'", listed)
    return [len(shape) - 1 - axis for axis in dict.fromkeys(inner_first)]


def pooling_layer(
    input_shape: Shape,
    pool_type: Literal["MAX", "AVG"],
    pool_size: Mapping[Literal["width", "height"], int],
    *,
    stride: Mapping[Literal["x", "y"], int] | None = None,
    pad_left: int = 0,
    pad_right: int = 0,
    pad_top: int = 0,
    pad_bottom: int = 0,
    round: Literal["FLOOR", "CEIL"] = "FLOOR",
    exclude_padding: bool = False,
    data_layout: Literal["NHWC"] = "NHWC",
    dtype: Literal["QASYMM8"] = "QASYMM8",
    input_quantization: QuantizationInfo | None = None,
    output_quantization: QuantizationInfo | None = None,
) -> Layer:
    """`NEPoolingLayer` on codes, with the same quantisation in and out."""
    arguments.choice("dtype", dtype, ["QASYMM8"])
    arguments.choice("data_layout", data_layout, ["NHWC"])
    given = input_quantization or {"scale": 1}
    if len(set(arguments.quantizations(np.uint8, given, output_quantization) or ())) > 1:
        raise InvalidAttributeError("output_quantization", "must equal 'input_quantization'")
    shape = arguments.shape("input_shape", input_shape, 4)
    kind = _POOL_TYPES[arguments.choice("pool_type", pool_type, _POOL_TYPES)]
    rounding = Rounding[arguments.choice("round", round, ["FLOOR", "CEIL"])]
    kernel = _height_and_width("pool_size", pool_size, "height", "width")
    strides = [1, 1] if stride is None else _height_and_width("stride", stride, "y", "x")
    pad = partial(arguments.integer, least=0)
    pads = (
        (pad("pad_top", pad_top), pad("pad_bottom", pad_bottom)),
        (pad("pad_left", pad_left), pad("pad_right", pad_right)),
    )
    axes = tuple(map(Axis.padded, shape[1:3], kernel, strides, pads, [rounding] * 2))
    pooling = Pooling(kind, shape, axes, channels_last=True)
    if not arguments.flag("exclude_padding", exclude_padding):
        _refuse_included_padding(pooling)
    _refuse_undefined(axes)

    differences, warnings = pooling.differences(), []
    if kind is PoolKind.AVERAGE:
        differences.append("It averages uint8 codes; ONNX's AveragePool has no such type.")
        warnings.append("The library rounds ties irregularly, so a tie may differ by one code.")
    if pooling.may_have_empty_windows:
        warnings.append("A window without data gives code 0, whatever the offset.")
    return Layer(
        "acl NEPoolingLayer",
        np.dtype(np.uint8),
        shape,
        pooling.output_shape,
        pooling.spec,
        partial(_pool_codes, pooling),
        axes,
        tuple(differences),
        tuple(warnings),
    )


def _height_and_width(attribute: str, value: object, *names: str) -> list[int]:
    sizes = arguments.fields(attribute, value, *names)
    return [arguments.integer(attribute, size, least=1) for size in sizes]


def _refuse_included_padding(pooling: Pooling) -> None:
    for axis in pooling.axes:
        widest = max(axis.before, axis.after)
        if pooling.kind is PoolKind.AVERAGE and widest:
            raise InvalidAttributeError("exclude_padding", "must be true for a padded average")
        if widest >= axis.kernel:
            raise InvalidAttributeError(
                "exclude_padding", "must be true if a pad is as large as 'pool_size'"
            )


def _refuse_undefined(axes: Sequence[Axis]) -> None:
    copies = all(axis.kernel == 1 for axis in axes)
    for axis in axes:
        if copies and axis.windows_before_data:
            raise InvalidAttributeError("pool_size", _EMPTY_COPY)
        if not isinstance(axis.size, int):
            continue
        if axis.kernel > axis.before + axis.size + axis.after:
            raise InvalidAttributeError("pool_size", "is larger than the padded input: undefined")
        if copies and axis.may_start_after_data:
            raise InvalidAttributeError("pool_size", _EMPTY_COPY)
        if (axis.reach or 0) > axis.kernel:
            raise InvalidAttributeError(
                "stride", "with this 'round' and these pads starts a window past the input: a crash"
            )


def _pool_codes(pooling: Pooling, builder: Builder, x: ir.Value) -> ir.Value:
    if pooling.kind is PoolKind.MAX:
        return pooling.maximum(builder, x, np.uint8, empty=0)
    if pooling.is_plain:
        as_they_are = builder.constant(1), builder.constant(0, np.uint8)
        return pooling.node(builder, x, *as_they_are, *as_they_are)
    means = pooling.average(builder, builder.cast(x, np.uint8, np.float32))
    filled = builder.op("Where", builder.op("IsNaN", means), builder.constant(0), means)
    return builder.cast(builder.op("Round", filled), np.float32, np.uint8)
