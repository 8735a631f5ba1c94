"""LRN with the usual beta of 0.75, in stock operators that need no general power.

x -> LRN -> y        b = x^2 -> Reshape -> Conv(down the channels) -> Reshape
                     y = x / (Sqrt(b) * Sqrt(Sqrt(b)))
"""

from collections.abc import Iterator

import numpy as np
import onnx_ir as ir

from poolsmith.rewrite.patches import integers, stock
from poolsmith.rewrite.patterns.anchors import Anchor
from poolsmith.rewrite.rule import Proposal, Rule, every


def _propose(anchor: Anchor) -> Iterator[Proposal]:
    x, given = anchor.x, anchor.attributes
    size, channels = given["size"], (anchor.analysis.shape(x) or ())[1:2]
    if given.get("beta", 0.75) != 0.75 or anchor.dtype != ir.DataType.FLOAT:
        return
    if not channels or not isinstance(channels[0], int) or not 0 < size <= channels[0]:
        return
    one_plane = stock("Reshape", stock("Mul", x, x), integers([0, 1, channels[0], -1]))
    weights = np.full((1, 1, size, 1), given.get("alpha", 1e-4) / size, np.float32)
    bias = np.full(1, given.get("bias", 1), np.float32)
    base = stock("Conv", one_plane, weights, bias, pads=[(size - 1) // 2, 0, size // 2, 0])
    root = stock("Sqrt", stock("Reshape", base, stock("Shape", x)))
    power = stock("Mul", root, stock("Sqrt", root))
    yield Proposal({anchor.y: stock("Div", x, power)}, by_default=False)


RULE = Rule("lrn_by_roots", every("LRN"), _propose)
