"""Which cells are the largest of their neighbourhood, without writing the maxima out.

Equal(x, MaxPool(x)) -> y        x -> PeakMask -> y

`x >= MaxPool(x)` means the same, as long as each window holds the cell itself.
"""

from collections.abc import Iterator

from poolsmith.rewrite.patches import native
from poolsmith.rewrite.patterns.anchors import Anchor
from poolsmith.rewrite.patterns.matchers import keeps_shape
from poolsmith.rewrite.patterns.spelling import native_attributes
from poolsmith.rewrite.reasons import Reason, require
from poolsmith.rewrite.rule import Proposal, Rule, every
from poolsmith.specs import PoolSpec


def _propose(anchor: Anchor) -> Iterator[Proposal]:
    x, y, spec = anchor.x, anchor.y, anchor.spec
    spellings = {("Equal", x, y), ("Equal", y, x), ("GreaterOrEqual", x, y), ("LessOrEqual", y, x)}
    users = anchor.analysis.users(y, "Equal", "GreaterOrEqual", "LessOrEqual")
    comparisons = [node for node in users if (node.op_type, *node.inputs) in spellings]
    if not comparisons or not isinstance(spec, PoolSpec):
        return
    require(keeps_shape(spec), Reason.CHANGES_SHAPE)
    if any(node.op_type != "Equal" for node in comparisons):
        require(
            not any(w.explicit_pads(1)[0] % w.dilation for w in spec.windows), Reason.OFF_CENTRE
        )
    peaks = native("PeakMask", x, **native_attributes(anchor))
    yield Proposal({node.outputs[0]: peaks for node in comparisons})


RULE = Rule("peak_mask", every("MaxPool"), _propose, yields=True)
