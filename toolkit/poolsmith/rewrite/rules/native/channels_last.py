"""A pool between Transposes runs in the layout that they convert from and back to.

x -> Transpose -> MaxPool -> Transpose -> y        x -> ChannelsLastMaxPool -> y

A Transpose stays if something else reads it. With only one of the two, the rule moves it to the
other side of the pool, where onnxruntime may cancel it against another.
"""

from collections.abc import Iterator

from poolsmith.operators import layout_attributes
from poolsmith.rewrite.ort_quirks.pool_fusions import is_dequantized, is_requantized
from poolsmith.rewrite.patches import native
from poolsmith.rewrite.patterns.anchors import Anchor
from poolsmith.rewrite.patterns.layouts import (
    channels_last_source,
    from_channels_last,
    has_quantized_convolutions,
    to_channels_last,
    transposed,
)
from poolsmith.rewrite.patterns.matchers import transposed_users
from poolsmith.rewrite.patterns.spelling import native_attributes
from poolsmith.rewrite.reasons import Reason, require
from poolsmith.rewrite.rule import Proposal, Rule, every
from poolsmith.specs.onnx import GLOBAL_POOLS, POOLS


def _propose(anchor: Anchor) -> Iterator[Proposal]:
    if anchor.spec is None:
        return
    analysis, op, rank = anchor.analysis, anchor.node.op_type, len(anchor.spec.input_shape)
    source = channels_last_source(anchor.x)
    goes_back = bool(transposed_users(analysis, anchor.y, to_channels_last(rank)))
    # onnxruntime moves an 8-bit MaxPool into the layout of the convolutions around it.
    is_quantized = anchor.dtype is not None and anchor.dtype.is_integer()
    if source is None and not goes_back and not is_quantized:
        return
    require(anchor.indices is None, Reason.INDICES)
    may_fuse = is_dequantized(anchor.x) and is_requantized(analysis, anchor.y)
    require(not may_fuse, Reason.INVITES_FUSION)
    x = source or transposed(anchor.x, to_channels_last(rank))
    pool = native(f"ChannelsLast{op}", x, **native_attributes(anchor), **layout_attributes(rank))
    saves_work = source is not None and (goes_back or analysis.use_count(anchor.x) == 1)
    by_default = saves_work or (
        is_quantized and rank == 4 and analysis.once(has_quantized_convolutions)
    )
    yield Proposal(from_channels_last(analysis, anchor.y, pool, rank), by_default)


RULE = Rule("channels_last", every(*POOLS, *GLOBAL_POOLS), _propose)
