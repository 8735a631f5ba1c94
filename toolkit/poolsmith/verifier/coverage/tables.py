"""The rows of a table that differ, as places that its indices have to reach."""

from collections.abc import Iterator, Mapping

import onnx_ir as ir

from poolsmith.runtime.inputs.origins import origin_of
from poolsmith.runtime.inputs.spans import Span
from poolsmith.verifier.coverage.dependence import Follows
from poolsmith.verifier.coverage.targets import Box, Target, scope_of
from poolsmith.verifier.pairing.changed_weights import MOST_ROWS, WeightChange


def row_targets(
    lookup: ir.Node, change: WeightChange, follows: Mapping[ir.Value, Follows]
) -> Iterator[Target]:
    """The row that differs most has to be read. `lookup` is a Gather or a Slice of the table."""
    table, indices = lookup.inputs[0], change.ids or lookup.inputs[:2][-1]
    assert table is not None
    assert indices is not None
    worst, scope, by = change.rows[0], scope_of(lookup), follows[lookup.outputs[0]]
    what = f"row {worst} of '{change.name}'"
    axis = next((axis for axis, size in enumerate(table.shape or ()) if size != 1), 0)
    if lookup.op_type == "Slice" and by is Follows.SIZES:
        yield Target(what, scope, lookup.outputs[0], {None: Span(low=worst)}, axis, worst + 1)
    elif lookup.op_type == "Gather" and lookup.attributes.get_int("axis", 0) == axis and by:
        length = None if origin_of(indices) else worst + 1
        for row in change.rows[:MOST_ROWS]:
            box: Box = {None: Span.at(row)}
            yield Target(what, scope, indices, box, length=length, is_required=row == worst)
