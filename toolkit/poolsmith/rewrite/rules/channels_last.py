"""A pool between Transposes runs in the layout that they convert from and back to.

x -> Transpose -> MaxPool -> Transpose -> y        x -> ChannelsLastMaxPool -> y

A Transpose stays if something else reads it. With only one of the two, the rule moves it to the
other side of the pool, where onnxruntime may cancel it against another.
"""

from collections.abc import Iterator

from poolsmith.dialects.onnx import GLOBAL_POOLS, POOLS
from poolsmith.operators import layout_attributes
from poolsmith.rewrite.layouts import (
    channels_last_source,
    from_channels_last,
    has_quantized_convolutions,
    to_channels_last,
    transposed,
)
from poolsmith.rewrite.matching import transposed_users
from poolsmith.rewrite.patches import native
from poolsmith.rewrite.reasons import Reason, require
from poolsmith.rewrite.rule import Proposal, Rule, every
from poolsmith.rewrite.spelling import native_attributes
from poolsmith.rewrite.subjects import Subject


def _propose(subject: Subject) -> Iterator[Proposal]:
    if subject.spec is None:
        return
    facts, op, rank = subject.facts, subject.node.op_type, len(subject.spec.input_shape)
    source = channels_last_source(subject.x)
    goes_back = bool(transposed_users(facts, subject.y, to_channels_last(rank)))
    # onnxruntime moves an 8-bit MaxPool into the layout of the convolutions around it.
    is_quantized = subject.dtype is not None and subject.dtype.is_integer()
    if source is None and not goes_back and not is_quantized:
        return
    require(subject.indices is None, Reason.INDICES)
    x = source or transposed(subject.x, to_channels_last(rank))
    pool = native(f"ChannelsLast{op}", x, **native_attributes(subject), **layout_attributes(rank))
    saves_work = source is not None and (goes_back or facts.use_count(subject.x) == 1)
    by_default = saves_work or (
        is_quantized and rank == 4 and facts.once(has_quantized_convolutions)
    )
    yield Proposal(from_channels_last(facts, subject.y, pool, rank), by_default)


RULE = Rule("channels_last", every(*POOLS, *GLOBAL_POOLS), _propose)
