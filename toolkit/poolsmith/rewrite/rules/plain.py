"""One stock node becomes our operator of the same name.

x -> MaxPool -> y        x -> ai.poolsmith.MaxPool -> y
"""

from collections.abc import Iterator

from poolsmith.dialects.onnx import GLOBAL_POOLS, POOLS, REDUCTIONS
from poolsmith.rewrite.patches import Output, native
from poolsmith.rewrite.rule import Proposal, Rule, every
from poolsmith.rewrite.spelling import native_attributes
from poolsmith.rewrite.subjects import Subject


def _propose(subject: Subject) -> Iterator[Proposal]:
    attributes = native_attributes(subject)
    if subject.indices is None:
        yield Proposal({subject.y: native(subject.node.op_type, subject.x, **attributes)})
        return
    order = int(bool(subject.attributes.get("storage_order")))
    pool = native("MaxPoolWithIndices", subject.x, **attributes, storage_order=order)
    yield Proposal({subject.y: pool, subject.indices: Output(pool, 1)})


RULE = Rule("plain", every(*POOLS, *GLOBAL_POOLS, *REDUCTIONS), _propose)
