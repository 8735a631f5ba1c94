"""What a plan's file may hold. docs/pipelines.md describes it."""

from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from poolsmith.errors import PoolsmithError
from poolsmith.graph.documents import first_fault


class _Fields(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")


class Entry(_Fields):
    rule: str
    operator: str = ""
    variant: int = 0
    sites: list[str] = []


class PlanFile(_Fields):
    poolsmith_plan: int
    tuned_on: dict[str, Any] = {}
    to_stock: bool = False
    passes: list[str] = []
    lower_opset: bool = False
    """How plans of release 0.1 name that pass."""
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
