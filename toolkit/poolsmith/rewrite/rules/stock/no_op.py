"""A pool whose every window is one cell is removed.

x -> MaxPool(kernel 1, stride 1) -> y        x
"""

from collections.abc import Iterator

from poolsmith.rewrite.patterns.anchors import Anchor
from poolsmith.rewrite.rule import Proposal, Rule, every
from poolsmith.specs import PoolSpec


def _propose(anchor: Anchor) -> Iterator[Proposal]:
    spec = anchor.spec
    if isinstance(spec, PoolSpec):
        changes_nothing = all((w.kernel, w.stride, w.pads) == (1, 1, (0, 0)) for w in spec.windows)
    else:
        changes_nothing = spec is not None and all(spec.input_shape[a] == 1 for a in spec.axes)
    if changes_nothing and anchor.indices is None:
        yield Proposal({anchor.y: anchor.x})


# Not the Lp pools, which take an absolute value.
RULE = Rule(
    "no_op", every("MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool"), _propose
)
