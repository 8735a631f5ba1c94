"""How a plan of an earlier release replays, once a rule that it names has gone."""

from collections.abc import Iterable, Mapping

from poolsmith.rewrite.engine.plans import Recipe
from poolsmith.rewrite.engine.sites import Rewrite, Site
from poolsmith.rewrite.patterns.anchors import name_of

SUCCESSORS: dict[str, str | None] = {
    "masked_mean": "region",
    "moments": "region",
    "normalize": "region",
    "where": "region",
}
"""Each rule that has gone, and the rule that does its work now, if any. Only ever added to."""


def successors_of(planned: Mapping[str, Recipe], sites: Iterable[Site]) -> list[Rewrite]:
    """What takes the place of the planned rewrites whose rules have gone.

    A successor may be known by another node, so it is found by the nodes that it takes. Where it
    takes none of those that the plan names, they stay as they are.
    """
    wanted = {(name, SUCCESSORS[r.rule]) for name, r in planned.items() if r.rule in SUCCESSORS}
    return [
        rewrite
        for site in (sites if wanted else ())
        for rewrite in site.rewrites
        if any((name_of(node), rewrite.rule) in wanted for node in rewrite.nodes)
    ]
