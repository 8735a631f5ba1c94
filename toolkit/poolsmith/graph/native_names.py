"""What the nodes of our domain are called.

Some execution providers pick a node by its name and ignore its domain. So an operator that is
named after a stock one is written with a prefix. Files with the bare names stay valid.
"""

from poolsmith.specs.onnx import GLOBAL_POOLS, POOLS, REDUCTIONS

_PREFIX = "Native"
_QLINEAR_POOLS = ("QLinearAveragePool", "QLinearGlobalAveragePool")
_STOCK_NAMES = frozenset({*POOLS, *GLOBAL_POOLS, *REDUCTIONS, *_QLINEAR_POOLS, "LRN", "Where"})


def written_name(operator: str) -> str:
    """The `op_type` of a new node that calls this operator of ours."""
    return _PREFIX + operator if operator in _STOCK_NAMES else operator


def operator_name(op_type: str) -> str:
    """The operator that a node of our domain calls, under whichever name it was written."""
    bare = op_type.removeprefix(_PREFIX)
    return bare if bare in _STOCK_NAMES else op_type
