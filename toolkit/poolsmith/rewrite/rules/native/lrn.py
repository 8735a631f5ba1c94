"""Local response normalisation becomes ours.

x -> LRN -> y        x -> NativeLRN -> y
"""

from collections.abc import Iterator

from poolsmith.rewrite.patches import native
from poolsmith.rewrite.patterns.anchors import Anchor
from poolsmith.rewrite.reasons import Reason, require
from poolsmith.rewrite.rule import Proposal, Rule, every


def _propose(anchor: Anchor) -> Iterator[Proposal]:
    require(anchor.analysis.rank(anchor.x) not in (0, 1), Reason.LRN_WINDOW)
    yield Proposal({anchor.y: native("LRN", anchor.x, **anchor.attributes)})


RULE = Rule("lrn", every("LRN"), _propose)
