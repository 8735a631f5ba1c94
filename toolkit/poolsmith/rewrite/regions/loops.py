"""Foresees whether one nest of loops will serve a region, by asking the kernel's own planner.

If none does, as in `x + transpose(x)`, the kernel runs node by node, which gains nothing.
"""

from collections.abc import Sequence
from functools import lru_cache

import onnx_ir as ir

from poolsmith.errors import PoolsmithError
from poolsmith.graph.native_names import REGION_SLOTS
from poolsmith.graph.traversal import op_of
from poolsmith.operators.regions.program import Program, Statement
from poolsmith.rewrite.analysis.graph_analysis import GraphAnalysis
from poolsmith.rewrite.regions.views import VIEWS
from poolsmith.runtime.single_node import kernel_name

_LIKELY_SIZE = 12
"""Stands for each dynamic size. It has many divisors, so that a reshape is not blamed in vain."""
_MOVE_AXES = ("reshape", "squeeze", "transpose", "unsqueeze")

_Input = tuple[ir.DataType, tuple[int, ...]]


def runs_node_by_node(
    analysis: GraphAnalysis, nodes: Sequence[ir.Node], inputs: Sequence[ir.Value], program: Program
) -> bool:
    """False where that cannot be told."""
    if not any(statement.name in _MOVE_AXES for statement in program.statements):
        return False
    if any(analysis.rank(value) is None for value in inputs):
        return False

    def likely_shape(value: ir.Value) -> tuple[int, ...]:
        return tuple(n if isinstance(n, int) else _LIKELY_SIZE for n in analysis.shape(value) or ())

    def with_likely_sizes(statement: Statement) -> Statement:
        if statement.name != "input_sizes":
            return statement
        sizes = inputs[statement.integers[0]]
        if (known := analysis.constant(sizes)) is not None:
            return Statement("sizes", integers=tuple(known.ravel().tolist()))
        view = next(node for node in nodes if op_of(node) in VIEWS and sizes in node.inputs)
        return Statement("sizes", integers=likely_shape(view.outputs[0]))

    likely = Program(tuple(map(with_likely_sizes, program.statements)))
    types = tuple((value.dtype or ir.DataType.FLOAT, likely_shape(value)) for value in inputs)
    return _ask_kernel(str(likely), types)


@lru_cache(maxsize=256)  # A large graph repeats a few layers many times.
def _ask_kernel(program: str, inputs: tuple[_Input, ...]) -> bool:
    try:
        return kernel_name(REGION_SLOTS[0], {"program": program}, inputs).endswith("node_by_node")
    except (PoolsmithError, MemoryError):  # The likely sizes do not fit together, or are vast.
        return False
