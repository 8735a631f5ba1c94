"""One stock node becomes its native twin.

x -> MaxPool -> y        x -> NativeMaxPool -> y
"""

from collections.abc import Iterator

from poolsmith.rewrite.patches import Output, native
from poolsmith.rewrite.patterns.anchors import Anchor
from poolsmith.rewrite.patterns.spelling import native_attributes
from poolsmith.rewrite.rule import Proposal, Rule, every
from poolsmith.specs.onnx import GLOBAL_POOLS, POOLS, REDUCTIONS


def _propose(anchor: Anchor) -> Iterator[Proposal]:
    attributes = native_attributes(anchor)
    if anchor.indices is None:
        yield Proposal({anchor.y: native(anchor.node.op_type, anchor.x, **attributes)})
        return
    order = int(bool(anchor.attributes.get("storage_order")))
    pool = native("MaxPoolWithIndices", anchor.x, **attributes, storage_order=order)
    yield Proposal({anchor.y: pool, anchor.indices: Output(pool, 1)})


RULE = Rule("plain", every(*POOLS, *GLOBAL_POOLS, *REDUCTIONS), _propose)
