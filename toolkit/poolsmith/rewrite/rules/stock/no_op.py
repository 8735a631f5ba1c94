"""A pool whose every window is one cell is removed.

x -> MaxPool(kernel 1, stride 1) -> y        x
"""

from collections.abc import Iterator

from poolsmith.rewrite.ort_quirks.pool_fusions import (
    follows_constant_pad,
    is_dequantized,
    is_requantized,
)
from poolsmith.rewrite.patterns.anchors import Anchor
from poolsmith.rewrite.reasons import Reason, require
from poolsmith.rewrite.rule import Proposal, Rule, every
from poolsmith.specs import PoolSpec
from poolsmith.specs.onnx import POOLS


def _propose(anchor: Anchor) -> Iterator[Proposal]:
    spec = anchor.spec
    if isinstance(spec, PoolSpec):
        changes_nothing = all((w.kernel, w.stride, w.pads) == (1, 1, (0, 0)) for w in spec.windows)
    else:
        changes_nothing = spec is not None and all(spec.input_shape[a] == 1 for a in spec.axes)
    if changes_nothing and anchor.indices is None:
        require(not _is_a_barrier(anchor), Reason.INVITES_FUSION)
        yield Proposal({anchor.y: anchor.x})


def _is_a_barrier(anchor: Anchor) -> bool:
    """Whether it keeps onnxruntime from moving a Pad or a quantisation on to other nodes."""
    analysis, x, y = anchor.analysis, anchor.x, anchor.y
    is_quantized = is_dequantized(x) or is_requantized(analysis, y)
    return is_quantized or (follows_constant_pad(x) and bool(analysis.users(y, *POOLS)))


# Not the Lp pools, which take an absolute value.
RULE = Rule(
    "no_op", every("MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool"), _propose
)
