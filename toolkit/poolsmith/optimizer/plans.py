"""A model with some rewrites applied, and what its profile promises."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import onnx_ir as ir

from poolsmith.rewrite import Rewrite
from poolsmith.runtime.profile import Profile, origin_of


@dataclass(frozen=True, eq=False)
class Plan:
    model: ir.Model
    profile: Profile
    rewrites: tuple[Rewrite, ...] = ()
    forecast: float = 1.0
    """The speed-up over the source that the profiles predict."""
    lowered: bool = False
    """Whether the whole model moved to an older opset."""
    falls_back_to_source: bool = True
    """Whether, without the library, onnxruntime runs the same steps as for a model without ours."""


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
        tuple(replace(step, origin=heirs.get(step.origin, step.origin)) for step in profile.steps)
    )
