"""What a rewritten model says about its values: what was proved, in the file's own symbols.

onnxruntime folds Shape nodes and plans its memory by what a file declares, so a stale size could
break a new node that the source lacked. Inference invents a symbol wherever it loses track of a
size. The exporter often knew better, and onnxruntime's fusions rely on the names that it gave.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import count, product

import onnx_ir as ir

from poolsmith.graph.native_names import REGION
from poolsmith.graph.shapes.symbols import in_declared_symbols
from poolsmith.rewrite.analysis.graph_analysis import GraphAnalysis
from poolsmith.rewrite.analysis.symbols import input_symbols
from poolsmith.rewrite.engine.sites import Rewrite
from poolsmith.specs import Dim, Shape


def declare(rewrites: Sequence[Rewrite], twins: Mapping[ir.Value, ir.Value]) -> None:
    """Sets what each value, or its twin, will declare. Inputs and outputs keep what they said."""
    analysis = rewrites[0].analysis
    analysis.once(input_symbols)  # Before the inputs get their own symbols back.
    in_place = _working_in_place(analysis, rewrites)
    invented = _new_symbols(analysis)
    outputs = set(analysis.model.graph.outputs)
    for value, (declared_type, declared) in analysis.declared.items():
        twin, node = twins.get(value, value), value.producer()
        is_interface = node is None or (value in outputs and declared is not None)
        # Nothing else tells onnxruntime what comes out of another library's operator.
        is_foreign = node is not None and bool(node.domain) and value.shape is None
        if (is_interface or is_foreign) and declared_type is not None:
            twin.type, twin.shape = declared_type, None if declared is None else declared.copy()
        elif value.shape is not None and not value.shape.is_static():
            names = invented if value in in_place else None
            twin.shape = written_shape(analysis, analysis.shape(value), declared, names)


def written_shape(
    analysis: GraphAnalysis,
    proved: Shape | None,
    declared: ir.Shape | None = None,
    invented: Mapping[str, str] | None = None,
) -> ir.Shape | None:
    """`invented` names the proved symbols that the file has no name for."""
    if proved is None:
        return None
    given = analysis.once(input_symbols)
    dims = declared.dims if declared and len(declared) == len(proved) else [None] * len(proved)
    names = in_declared_symbols(proved) or ()

    def written(size: Dim, name: Dim, said: int | ir.SymbolicDim | None) -> Dim:
        if name is not None and (isinstance(size, int) or size in given):
            return name
        if isinstance(said, ir.SymbolicDim) and said.value:
            return said.value
        return invented[size] if invented is not None and isinstance(size, str) else None

    return ir.Shape(map(written, proved, names, dims))


def _working_in_place(analysis: GraphAnalysis, rewrites: Sequence[Rewrite]) -> set[ir.Value]:
    """A region's output may take an input's memory, if onnxruntime sees that they are one size."""
    return {
        value
        for rewrite in rewrites
        if rewrite.operator == REGION
        for x, y in product(rewrite.reads, rewrite.patch)
        if x.producer() and analysis.shape(x) == analysis.shape(y)
        for value in (x, y)
    }


def _new_symbols(analysis: GraphAnalysis) -> Mapping[str, str]:
    taken = {str(dim) for _, shape in analysis.declared.values() for dim in shape or ()}
    unused = (name for number in count() if (name := f"size_{number}") not in taken)
    return defaultdict(unused.__next__)
