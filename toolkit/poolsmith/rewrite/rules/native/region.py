"""A connected set of reductions and elementwise nodes becomes one node.

    x, skip -> Add -> LayerNormalization -> y            x, skip, scale, bias -> Region -> y
    scores, mask -> Add -> Softmax -> IsNaN, Where       scores, mask -> Region -> weights

There is no pattern: regions/ grows them from whatever the other rules have left.
"""

from collections import Counter
from collections.abc import Hashable, Iterator

import onnx_ir as ir

from poolsmith.graph.native_names import REGION, free_slots
from poolsmith.operators import DOMAIN
from poolsmith.rewrite.analysis.graph_analysis import GraphAnalysis
from poolsmith.rewrite.patches import Call, Output
from poolsmith.rewrite.patterns.anchors import Anchor
from poolsmith.rewrite.reasons import Reason, require
from poolsmith.rewrite.regions.body import RegionBody
from poolsmith.rewrite.regions.growth import grow_regions
from poolsmith.rewrite.rule import Proposal, Rule


def _bodies(analysis: GraphAnalysis) -> dict[ir.Node, RegionBody]:
    return {region.anchor: RegionBody(region) for region in grow_regions(analysis)}


def _with_a_slot(analysis: GraphAnalysis) -> set[Hashable]:
    """The structures that cover the most nodes."""
    covered: Counter[Hashable] = Counter()
    for body in analysis.once(_bodies).values():
        covered[body.structure] += len(body.region.nodes)
    return {structure for structure, _ in covered.most_common(len(free_slots(analysis.model)))}


def _propose(anchor: Anchor) -> Iterator[Proposal]:
    body = anchor.analysis.once(_bodies)[anchor.node]
    require(body.structure in anchor.analysis.once(_with_a_slot), Reason.NO_SLOT)
    region = body.region
    call = Call(DOMAIN, REGION, region.inputs, {"program": str(region.program)}, body=body)
    yield Proposal({y: Output(call, index) for index, y in enumerate(region.outputs)})


RULE = Rule("region", lambda analysis: analysis.once(_bodies), _propose, takes_the_rest=True)
