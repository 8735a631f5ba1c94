"""Reads a Conv node, and the Pad before it, as windows over its input."""

from dataclasses import dataclass, replace
from typing import Any

import onnx_ir as ir

from poolsmith.errors import PoolsmithError
from poolsmith.graph import attributes_of
from poolsmith.graph.traversal import operands, producer
from poolsmith.rewrite.analysis.graph_analysis import GraphAnalysis
from poolsmith.rewrite.patterns.padding import padding_of
from poolsmith.rewrite.reasons import Reason, Refused, require
from poolsmith.specs import PoolKind, PoolSpec, Shape, Window
from poolsmith.specs.onnx import pool_spec

_MAX_AXES = 3
_MAX_STRIDE = 2
_MAX_TAPS = 64
_LEAST_CHANNELS_OUT = 3
"""With fewer, results are so often small by chance that the kernel would redo most tiles."""


@dataclass(frozen=True)
class Convolution:
    node: ir.Node
    x: ir.Value
    spec: PoolSpec
    """Its windows over `x`, which sit as a pool's do."""
    groups: int
    channels_in: int
    channels_out: int
    """Both count one group's."""
    pad: ir.Node | None = None
    pad_mode: str = "constant"

    @property
    def y(self) -> ir.Value:
        return self.node.outputs[0]

    def result_shape(self, analysis: GraphAnalysis) -> Shape:
        """Inference loses a size in a Pad, even if the convolution then takes as much off again."""
        given, computed = self.spec.input_shape, self.spec.output_shape
        inferred = analysis.shape(self.y) or (None,) * len(given)
        sizes = [
            old if old == new else other
            for old, new, other in zip(given, computed, inferred, strict=True)
        ]
        return (sizes[0], self.groups * self.channels_out, *sizes[2:])


def mixes_cells_and_channels(analysis: GraphAnalysis, node: ir.Node) -> bool:
    """False for 1x1 and depthwise convolutions, which have no multiplications to save."""
    shape = analysis.shape(operands(node)[1]) or ()
    is_depthwise = shape[1:2] == (1,) and node.attributes.get_int("group", 1) != 1
    return any(size != 1 for size in shape[2:]) and not is_depthwise


def convolution_of(analysis: GraphAnalysis, node: ir.Node) -> Convolution:
    """Raises `Refused` for one that our kernel does not take."""
    x, weights, *bias = operands(node)
    require(weights.dtype is ir.DataType.FLOAT, Reason.TYPE)
    # onnxruntime shows a new kernel only the constants of its own graph.
    is_constant = weights in analysis.constants and weights.graph is node.graph
    shape = [size for size in analysis.shape(weights) or () if isinstance(size, int)]
    require(is_constant and len(shape) == analysis.rank(weights), Reason.WEIGHTS_NOT_CONSTANT)
    channels_out, channels_in, *kernel = shape
    require(len(kernel) <= _MAX_AXES, Reason.TOO_MANY_AXES)

    attributes: dict[str, Any] = {"kernel_shape": kernel, **attributes_of(node)}
    groups = attributes.get("group", 1)
    is_valid = min(groups, *shape) > 0 and channels_out % groups == 0
    is_valid &= all(analysis.shape(each) == (channels_out,) for each in bias)
    require(is_valid and list(attributes["kernel_shape"]) == kernel, Reason.INVALID_CONVOLUTION)
    try:
        spec = pool_spec(PoolKind.MAX, attributes, analysis.shape(x) or (None,) * len(shape))
    except PoolsmithError as error:
        raise Refused(Reason.INVALID_CONVOLUTION) from error
    require(0 not in spec.output_shape, Reason.INVALID_CONVOLUTION)
    require(channels_out >= _LEAST_CHANNELS_OUT * groups, Reason.FEW_CHANNELS)
    require(all(map(_is_small, spec.windows)), Reason.LARGE_WINDOW)
    if attributes.get("auto_pad", "").startswith("SAME"):
        require(all(w.dilation == 1 for w in spec.windows), Reason.SAME_WITH_DILATION)
        require(all(w.stride <= w.kernel for w in spec.windows), Reason.NEGATIVE_SAME_PADDING)

    convolution = Convolution(node, x, spec, groups, channels_in, channels_out // groups)
    try:
        return _with_pad(analysis, convolution)
    except Refused:
        return convolution


def _is_small(window: Window) -> bool:
    return window.kernel <= _MAX_TAPS and window.stride <= (
        _MAX_STRIDE if window.dilation == 1 else 1
    )


def _with_pad(analysis: GraphAnalysis, own: Convolution) -> Convolution:
    pad = producer(own.x, "Pad")
    if pad is None or pad in analysis.claimed or analysis.sole_user(own.x, "Conv") is None:
        return own
    rank = len(own.spec.input_shape)
    padding = padding_of(analysis, pad, rank)
    require(padding.amounts[:2] == [(0, 0)] * 2, Reason.PAD_NOT_SPATIAL)
    require(padding.mode != "constant" or padding.value == 0, Reason.PAD_VALUE)
    windows = []
    for window, (before, after) in zip(own.spec.windows, padding.amounts[2:], strict=True):
        require(min(before, after) >= 0, Reason.PAD_NOT_SPATIAL)
        if isinstance(window.pads, str) or (padding.mode != "constant" and any(window.pads)):
            raise Refused(Reason.PAD_MOVES_WINDOWS)
        windows.append(replace(window, pads=(window.pads[0] + before, window.pads[1] + after)))
    spec = PoolSpec(PoolKind.MAX, analysis.shape(padding.x) or (None,) * rank, tuple(windows))
    return replace(own, x=padding.x, spec=spec, pad=pad, pad_mode=padding.mode)
