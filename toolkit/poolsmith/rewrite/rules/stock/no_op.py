"""A pool whose every window is one cell is removed.

x -> MaxPool(kernel 1, stride 1) -> y        x
"""

from collections.abc import Iterator

from poolsmith.graph.traversal import producer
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
        require(not _shields_a_pool(anchor), Reason.INVITES_FUSION)
        yield Proposal({anchor.y: anchor.x})


def _shields_a_pool(anchor: Anchor) -> bool:
    """Whether it stands between another pool and a node that onnxruntime would fuse that with."""
    analysis, x, y = anchor.analysis, anchor.x, anchor.y
    if analysis.users(y, *POOLS) and (follows_constant_pad(x) or is_dequantized(x)):
        return True
    return producer(x, "AveragePool") is not None and is_requantized(analysis, y)


# Not the Lp pools, which take an absolute value.
RULE = Rule(
    "no_op", every("MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool"), _propose
)
