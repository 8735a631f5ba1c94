"""The fused region: one operator, whose program is an attribute. docs/regions.md has the format."""

from functools import lru_cache
from typing import NoReturn

from poolsmith.errors import PoolsmithError
from poolsmith.operators.definition import Operator
from poolsmith.operators.regions.program import Program
from poolsmith.operators.regions.reference import evaluate


def _no_body(*_: object) -> NoReturn:
    raise PoolsmithError("a region's stock body is only in the model that calls it")


@lru_cache(maxsize=256)
def region_operator(name: str, text: str, input_count: int) -> Operator:
    """What one node computes. Its stock body is the source's nodes, which only its model holds."""
    program = Program.parse(text)
    return Operator(
        name,
        frozenset(),
        ("program",),
        body=_no_body,
        reference=lambda _, *inputs: evaluate(program, inputs),
        inputs=tuple(f"x{index}" for index in range(input_count)),
        outputs=tuple(f"y{index}" for index in range(len(program.output_types))),
        output_types=program.output_types,
    )
