"""Local response normalisation becomes ours.

x -> LRN -> y        x -> ai.poolsmith.LRN -> y
"""

from collections.abc import Iterator

from poolsmith.rewrite.patches import native
from poolsmith.rewrite.reasons import Reason, require
from poolsmith.rewrite.rule import Proposal, Rule, every
from poolsmith.rewrite.subjects import Subject


def _propose(subject: Subject) -> Iterator[Proposal]:
    require(subject.facts.rank(subject.x) not in (0, 1), Reason.LRN_WINDOW)
    yield Proposal({subject.y: native("LRN", subject.x, **subject.attributes)})


RULE = Rule("lrn", every("LRN"), _propose)
