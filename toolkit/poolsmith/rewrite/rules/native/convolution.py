"""A small convolution runs by Winograd's minimal filtering, with the elementwise work around it.

    x -> LeakyRelu -> Pad -> Conv -> Add(skip) -> Relu -> y        x, w, b, skip -> Convolution -> y

Its tensors keep ONNX's layout, so it needs no Transpose on either side.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import onnx_ir as ir

from poolsmith.graph.native_names import CONVOLUTION
from poolsmith.operators import DOMAIN
from poolsmith.rewrite.analysis.graph_analysis import GraphAnalysis
from poolsmith.rewrite.convolutions.fusion import Fused, fuse
from poolsmith.rewrite.convolutions.reading import (
    Convolution,
    convolution_of,
    mixes_cells_and_channels,
)
from poolsmith.rewrite.convolutions.tiling import Work, best_tiling
from poolsmith.rewrite.ort_quirks.pool_fusions import is_requantized
from poolsmith.rewrite.patches import Call
from poolsmith.rewrite.patterns.anchors import Anchor
from poolsmith.rewrite.reasons import Reason, Refused, require
from poolsmith.rewrite.regions.body import SourceBody, with_a_slot
from poolsmith.rewrite.rule import Proposal, Rule
from poolsmith.specs.onnx import pool_attributes

_LEAST_CHANNELS = 32
_CLEAR_GAIN = 1.15
"""By the estimate. `convert` takes these, and `optimize` measures all that might gain."""
_POSSIBLE_GAIN = 0.9
_USUAL_RESULTS = {1: 1024, 2: 64, 3: 32}
"""Along an axis of unknown size, by the number of axes."""


@dataclass(frozen=True)
class _Survey:
    fused: dict[ir.Node, Fused]
    refusals: dict[ir.Node, Reason]


def _locate(analysis: GraphAnalysis) -> list[ir.Node]:
    nodes = (node for node in analysis.nodes_of(["Conv"]) if node not in analysis.claimed)
    return [node for node in nodes if mixes_cells_and_channels(analysis, node)]


def _survey(analysis: GraphAnalysis) -> _Survey:
    convolutions, refusals = [], {}
    for node in _locate(analysis):
        try:
            convolution = convolution_of(analysis, node)
            require(_estimated_gain(_work(convolution)) >= _POSSIBLE_GAIN, Reason.FEW_PRODUCTS)
            convolutions.append(convolution)
        except Refused as refused:
            refusals[node] = refused.reason
    fused = fuse(analysis, convolutions) if convolutions else []
    return _Survey({each.convolution.node: each for each in fused}, refusals)


def _work(convolution: Convolution) -> Work:
    batch, _, *results = convolution.spec.output_shape
    return Work(
        convolution.spec.windows,
        convolution.channels_in,
        convolution.channels_out,
        batch if isinstance(batch, int) else 1,
        tuple(size if isinstance(size, int) else _USUAL_RESULTS[len(results)] for size in results),
    )


def _estimated_gain(work: Work) -> float:
    return work.stock_cycles / work.cycles(best_tiling(work))


def _bodies(analysis: GraphAnalysis) -> dict[ir.Node, SourceBody]:
    return with_a_slot(
        analysis.model,
        {
            node: SourceBody(CONVOLUTION, each.nodes, each.inputs, (each.epilogue.end,))
            for node, each in analysis.once(_survey).fused.items()
        },
    )


def _propose(anchor: Anchor) -> Iterator[Proposal]:
    analysis, survey = anchor.analysis, anchor.analysis.once(_survey)
    if reason := survey.refusals.get(anchor.node):
        raise Refused(reason)
    fused, body = survey.fused[anchor.node], analysis.once(_bodies).get(anchor.node)
    require(body, Reason.NO_SLOT)
    require(not is_requantized(analysis, fused.epilogue.end), Reason.QUANTIZED_CONVOLUTION)
    convolution, work = fused.convolution, _work(fused.convolution)
    tiling = best_tiling(work)
    attributes = pool_attributes(convolution.spec) | {
        "group": convolution.groups,
        "pad_mode": convolution.pad_mode,
        "tile_shape": [axis.tile for axis in tiling],
        "tile_taps": [axis.taps for axis in tiling],
        **fused.programs(analysis),
    }
    is_wide = min(work.channels_in, work.channels_out) >= _LEAST_CHANNELS
    yield Proposal(
        {fused.epilogue.end: Call(DOMAIN, CONVOLUTION, fused.inputs, attributes, body=body)},
        by_default=is_wide and _estimated_gain(work) >= _CLEAR_GAIN,
    )


RULE = Rule("convolution", _locate, _propose, takes_the_rest=True)
