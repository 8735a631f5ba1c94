"""What a plan's file may hold. docs/pipelines.md describes it."""

from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from poolsmith.errors import PoolsmithError
from poolsmith.graph.documents import first_fault
from poolsmith.rewrite.int8.recipes import Int8Recipe, Ranges, Weights


class _Fields(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")


class Entry(_Fields):
    rule: str
    operator: str = ""
    variant: int = 0
    sites: list[str] = []


class Int8(_Fields):
    weights: Weights = "int8"
    per_channel: bool = False
    ranges: Ranges = "minmax"
    float_layers: list[str] = []

    def recipe(self) -> Int8Recipe:
        return Int8Recipe(self.weights, self.per_channel, self.ranges, tuple(self.float_layers))


class PlanFile(_Fields):
    poolsmith_plan: int
    tuned_on: dict[str, Any] = {}
    to_stock: bool = False
    passes: list[str] = []
    lower_opset: bool = False
    """How plans of release 0.1 name that pass."""
    int8: Int8 | None = None
    rewrites: list[Entry] = []


def read_plan(document: object, version: int) -> PlanFile:
    if not isinstance(document, dict) or "poolsmith_plan" not in document:
        raise PoolsmithError("it is not a plan, as `optimize --save-plan` writes")
    # First, as another version may have other fields.
    if (found := document["poolsmith_plan"]) != version:
        raise PoolsmithError(f"it has version {found!r:.40}, and this poolsmith reads {version}")
    try:
        return PlanFile.model_validate(document)
    except ValidationError as error:
        (*_, name), problem = first_fault(error)
        in_words = {
            "is unknown": f"it has an unknown field '{name}'",
            "is required": f"one of its rewrites has no '{name}'",
        }
        raise PoolsmithError(in_words.get(problem, f"'{name}' {problem}")) from error
