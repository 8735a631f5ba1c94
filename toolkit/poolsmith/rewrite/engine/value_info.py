"""What a rewritten model says about its values: what was inferred, in the file's own symbols.

Inference invents a symbol wherever it loses track of a size. The exporter often knew better, and
onnxruntime's fusions rely on the names that it gave.
"""

from collections.abc import Mapping

import onnx_ir as ir

from poolsmith.rewrite.analysis.graph_analysis import GraphAnalysis
from poolsmith.rewrite.analysis.symbols import input_symbols
from poolsmith.specs import Shape


def declare(analysis: GraphAnalysis, twins: Mapping[ir.Value, ir.Value]) -> None:
    """Sets what each computed value, or its twin, will declare. Outputs keep what they said."""
    outputs = set(analysis.model.graph.outputs)
    for value, (declared_type, declared) in analysis.declared.items():
        twin = twins.get(value, value)
        if value in outputs and declared_type is not None and declared is not None:
            twin.type, twin.shape = declared_type, declared.copy()
        elif value.shape is not None and not value.shape.is_static():
            twin.shape = written_shape(analysis, analysis.shape(value), declared)


def written_shape(
    analysis: GraphAnalysis, inferred: Shape | None, declared: ir.Shape | None = None
) -> ir.Shape | None:
    if inferred is None:
        return None
    given = analysis.once(input_symbols)
    dims = declared.dims if declared and len(declared) == len(inferred) else [None] * len(inferred)
    symbols = (dim if isinstance(dim, ir.SymbolicDim) else None for dim in dims)
    pairs = zip(inferred, symbols, strict=True)
    return ir.Shape(
        [size if isinstance(size, int) or size in given else said for size, said in pairs]
    )
