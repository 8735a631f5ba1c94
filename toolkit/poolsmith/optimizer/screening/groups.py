"""Rewrites that are judged together, and groups that one profile can judge at once."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

from poolsmith.optimizer.screening.candidates import origins_of
from poolsmith.rewrite import Rewrite, without_overlaps
from poolsmith.runtime.profile import Profile


@dataclass(frozen=True, eq=False)
class Group:
    """Rewrites that do the same to nodes that onnxruntime runs alike, at the same shapes."""

    rewrites: tuple[Rewrite, ...]
    kin: frozenset[str]
    """The nodes of this group, and of those that differ from it in shapes alone."""
    ousts: frozenset[Rewrite] = frozenset()
    """The rewrites, of those kept so far, that must go to make room for it."""

    @property
    def touched(self) -> set[str]:
        return origins_of([*self.rewrites, *self.ousts])


def groups_of(rewrites: Iterable[Rewrite], profile: Profile) -> list[Group]:
    """The costliest first."""
    kinds: dict[Hashable, dict[Hashable, list[Rewrite]]] = defaultdict(lambda: defaultdict(list))
    for rewrite in rewrites:
        steps = profile.steps_from(origins_of([rewrite]))
        runs_as = frozenset((step.op, step.blocked) for step in steps)
        kind = rewrite.rule, rewrite.operator, repr(sorted(rewrite.attributes.items())), runs_as
        kinds[kind][frozenset(step.work for step in steps)].append(rewrite)
    groups = []
    for by_shapes in kinds.values():
        kin = frozenset(origins_of(each for members in by_shapes.values() for each in members))
        groups += [Group(tuple(members), kin) for members in by_shapes.values()]
    return sorted(groups, key=lambda group: -profile.seconds_in(group.touched))


def joining(group: Group, batch: Sequence[Group], kept: Sequence[Rewrite]) -> Group | None:
    """The part of the group that can be profiled along with the batch, if any.

    Members that fit beside the `kept` rewrites go first. The others must beat what they oust.
    """
    taken = [rewrite for other in batch for rewrite in other.rewrites]
    free = without_overlaps([*taken, *group.rewrites])[len(taken) :]
    if fitting := without_overlaps([*kept, *free])[len(kept) :]:
        return replace(group, rewrites=tuple(fitting), ousts=frozenset())
    ousts = frozenset(kept).difference(without_overlaps([*free, *kept]))
    if not free or any(ousts & other.ousts for other in batch):
        return None
    return replace(group, rewrites=tuple(free), ousts=ousts)


def remaining(groups: Iterable[Group], judged: Iterable[Group]) -> list[Group]:
    done = {rewrite for group in judged for rewrite in group.rewrites}
    rests = ((group, tuple(r for r in group.rewrites if r not in done)) for group in groups)
    return [replace(group, rewrites=rest) for group, rest in rests if rest]
