"""A connected set of reductions and elementwise nodes becomes one node.

    x, skip -> Add -> LayerNormalization -> y            x, skip, scale, bias -> Region -> y
    scores, mask -> Add -> Softmax -> IsNaN, Where       scores, mask -> Region -> weights

There is no pattern: regions/ grows them from whatever the other rules have left.
"""

from collections.abc import Iterator

import onnx_ir as ir

from poolsmith.graph.native_names import REGION
from poolsmith.operators import DOMAIN
from poolsmith.rewrite.analysis.graph_analysis import GraphAnalysis
from poolsmith.rewrite.patches import Call, Output
from poolsmith.rewrite.patterns.anchors import Anchor
from poolsmith.rewrite.reasons import Reason, require
from poolsmith.rewrite.regions.body import SourceBody, with_a_slot
from poolsmith.rewrite.regions.growth import regions_by_anchor
from poolsmith.rewrite.rule import Proposal, Rule


def _bodies(analysis: GraphAnalysis) -> dict[ir.Node, SourceBody]:
    regions = analysis.once(regions_by_anchor).items()
    bodies = {node: SourceBody(REGION, r.nodes, r.inputs, r.outputs) for node, r in regions}
    return with_a_slot(analysis.model, bodies)


def _propose(anchor: Anchor) -> Iterator[Proposal]:
    region = anchor.analysis.once(regions_by_anchor)[anchor.node]
    body = anchor.analysis.once(_bodies).get(anchor.node)
    require(body, Reason.NO_SLOT)
    call = Call(DOMAIN, REGION, region.inputs, {"program": str(region.program)}, body=body)
    yield Proposal({y: Output(call, index) for index, y in enumerate(region.outputs)})


RULE = Rule(
    "region", lambda analysis: analysis.once(regions_by_anchor), _propose, takes_the_rest=True
)
