"""onnxruntime computes a run of float16 nodes in float32, and rounds only at the run's ends.

A node of ours reads and writes real float16 tensors, so it would overflow where the run does not.
"""

import onnx_ir as ir

from poolsmith.graph.traversal import operands
from poolsmith.rewrite.analysis.graph_analysis import GraphAnalysis
from poolsmith.rewrite.analysis.proofs import fits_float16


def could_overflow(analysis: GraphAnalysis, node: ir.Node) -> bool:
    """Whether rounding the node's inputs, or a result that another node reads, could give inf."""
    passed_on = (v for v in node.outputs if analysis.use_count(v) > v.is_graph_output())
    values = (*operands(node), *passed_on)
    return any(v.dtype == ir.DataType.FLOAT16 and not fits_float16(analysis, v) for v in values)
