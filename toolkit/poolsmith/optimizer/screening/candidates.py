"""A model with some rewrites applied, and what its profile promises."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import onnx_ir as ir

from poolsmith.rewrite import Rewrite, rewritten, without_overlaps
from poolsmith.runtime.profile import Profile, origin_of


@dataclass(frozen=True, eq=False)
class Gain:
    """A group of rewrites that the profile favoured."""

    rewrites: tuple[Rewrite, ...]
    saved: float
    """As a share of the source's run time."""


@dataclass(frozen=True, eq=False)
class Candidate:
    base: ir.Model
    profile: Profile
    gains: tuple[Gain, ...] = ()
    """In the order in which they were found. A later one may oust an earlier one's rewrites."""
    saved_by_opset: float = 0
    """The share of the time that `base` saves by being in an older opset than the source."""
    falls_back_to_source: bool = True
    """Whether, without the library, onnxruntime runs the same steps as for a model without ours."""

    @cached_property
    def rewrites(self) -> list[Rewrite]:
        kept: list[Rewrite] = []
        for gain in self.gains:
            kept = without_overlaps([*gain.rewrites, *kept])
        return kept

    @cached_property
    def model(self) -> ir.Model:
        return rewritten(self.base, self.rewrites) if self.gains else self.base

    @property
    def forecast(self) -> float:
        """The speed-up over the source that the profiles predict."""
        return 1 / max(1e-6, 1 - self.saved_by_opset - sum(gain.saved for gain in self.gains))

    @property
    def lowered(self) -> bool:
        return self.saved_by_opset > 0

    @property
    def native(self) -> bool:
        return any(rewrite.native for rewrite in self.rewrites)

    def with_gains(self, gains: Iterable[Gain]) -> "Candidate":
        return replace(self, gains=tuple(gains))


def origins_of(rewrites: Iterable[Rewrite]) -> set[str]:
    return {origin_of(node) for rewrite in rewrites for node in rewrite.nodes}


def credited(profile: Profile, model: ir.Model, known: set[str]) -> Profile:
    """Books the time of each new node to the first `known` node that follows from it."""
    heirs: dict[str | None, str] = {}
    for node in reversed(list(model.graph.all_nodes())):
        readers = (origin_of(reader) for value in node.outputs for reader in value.consumers())
        if origin_of(node) not in known and (reader := next(readers, None)):
            heirs[origin_of(node)] = heirs.get(reader, reader)
    return Profile(
        tuple(
            replace(s, origin=heirs.get(s.origin, s.origin), beside=heirs.get(s.beside, s.beside))
            for s in profile.steps
        )
    )
