"""A plan: what `optimize` chose, as a stored format. docs/plans.md describes the file."""

import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self, TypeVar

from poolsmith.errors import PoolsmithError
from poolsmith.graph import write_atomically
from poolsmith.rewrite.engine.sites import Rewrite, Site

VERSION = 1
MAX_FILE_BYTES = 2**24

_VERSION_KEY = "poolsmith_plan"
_LIST_OF_NUMBERS = re.compile(r"\[\n[\d,\s]+\]")

T = TypeVar("T")


@dataclass(frozen=True)
class Recipe:
    """Which of a site's rewrites is meant, in terms that do not depend on the weights."""

    rule: str
    operator: str | None = None
    variant: int = 0
    """Tells apart a rule's proposals that call the same operator."""


@dataclass(frozen=True)
class Plan:
    """The steps, in the order in which they are taken."""

    to_stock: bool = False
    """Whether the operators of ours that the source had were taken out first."""
    passes: tuple[str, ...] = ()
    rewrites: Mapping[str, Recipe] = field(default_factory=dict)
    """By the name of the site."""
    tuned_on: Mapping[str, Any] = field(default_factory=dict)
    """The versions, machine and inputs that the choice holds for."""

    @property
    def changes_nothing(self) -> bool:
        return not (self.to_stock or self.passes or self.rewrites)

    @property
    def metadata(self) -> dict[str, str]:
        """What a model that was written by this plan says of it."""
        return {
            f"poolsmith.{key}": value if isinstance(value, str) else json.dumps(value)
            for key, value in self.tuned_on.items()
        }

    def to_dict(self) -> dict[str, Any]:
        sites = defaultdict(list)
        for name, recipe in self.rewrites.items():
            sites[recipe].append(name)
        rewrites = [_given(asdict(recipe)) | {"sites": names} for recipe, names in sites.items()]
        steps = {"to_stock": self.to_stock, "passes": list(self.passes)}
        return {
            _VERSION_KEY: VERSION,
            "tuned_on": json.loads(json.dumps(self.tuned_on)),
            **_given(steps),
            "rewrites": rewrites,
        }

    @classmethod
    def from_dict(cls, document: object) -> Self:
        if not isinstance(document, dict) or _VERSION_KEY not in document:
            raise PoolsmithError("it is not a plan, as `optimize --save-plan` writes")
        fields = dict(document)
        if (version := _take(fields, _VERSION_KEY, int)) != VERSION:
            raise PoolsmithError(f"it has version {version}, and this poolsmith reads {VERSION}")
        rewrites: dict[str, Recipe] = {}
        for name, recipe in _read_rewrites(_take_list(fields, "rewrites", dict)):
            if rewrites.setdefault(name, recipe) != recipe:
                raise PoolsmithError(f"it has two rewrites for the site '{name}'")
        passes = _take_list(fields, "passes", str)
        if _take(fields, "lower_opset", bool):  # How plans of release 0.1 name that pass.
            passes.append("lower_opset")
        plan = cls(
            _take(fields, "to_stock", bool),
            tuple(passes),
            rewrites,
            _take(fields, "tuned_on", dict),
        )
        _require_all_taken(fields)
        return plan

    def save(self, path: str | os.PathLike[str]) -> None:
        text = json.dumps(self.to_dict(), indent=2)
        one_line_a_shape = _LIST_OF_NUMBERS.sub(lambda it: str(json.loads(it[0])), text)
        write_atomically(path, one_line_a_shape + "\n")

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        try:
            with Path(path).open("rb") as file:
                content = file.read(MAX_FILE_BYTES + 1)
            if len(content) > MAX_FILE_BYTES:
                raise PoolsmithError(f"a plan has at most {MAX_FILE_BYTES >> 20} MiB")
            return cls.from_dict(json.loads(content))
        except OSError as error:
            raise PoolsmithError(f"cannot read {path}: {error.strerror}") from error
        except (ValueError, RecursionError) as error:
            raise PoolsmithError(f"{path} is not valid JSON: {error}") from error
        except PoolsmithError as error:
            raise PoolsmithError(f"cannot use the plan {path}: {error}") from error


def offers_by_site(sites: Iterable[Site]) -> dict[str, dict[Recipe, Rewrite]]:
    """Each rewrite as a plan names it. Nodes may share a name: the second is then `NAME#2`."""
    offers: dict[str, dict[Recipe, Rewrite]] = {}
    seen: Counter[str] = Counter()
    for site in sites:
        name = site.name
        while name in offers:
            seen[site.name] += 1
            name = f"{site.name}#{seen[site.name] + 1}"
        offers[name] = {}
        for rewrite in site.rewrites:
            kind = rewrite.rule, rewrite.operator
            variant = sum((each.rule, each.operator) == kind for each in offers[name])
            offers[name][Recipe(*kind, variant)] = rewrite
    return offers


def recipes_of(chosen: Iterable[Rewrite], sites: Sequence[Site]) -> dict[str, Recipe]:
    wanted = set(chosen)
    return {
        name: recipe
        for name, offered in offers_by_site(sites).items()
        for recipe, rewrite in offered.items()
        if rewrite in wanted
    }


def _given(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value}


def _read_rewrites(entries: Iterable[dict[str, Any]]) -> Iterator[tuple[str, Recipe]]:
    for fields in map(dict, entries):
        rule, operator = _take(fields, "rule", str), _take(fields, "operator", str)
        recipe = Recipe(rule, operator or None, _take(fields, "variant", int))
        sites = _take_list(fields, "sites", str)
        _require_all_taken(fields)
        if not rule:
            raise PoolsmithError("one of its rewrites has no 'rule'")
        yield from ((name, recipe) for name in sites)


def _take(fields: dict[str, Any], key: str, kind: type[T]) -> T:
    """A field that is left out is empty, zero or false."""
    value: T = fields.pop(key, kind())
    if type(value) is not kind:
        raise PoolsmithError(f"'{key}' must be of type {kind.__name__}, got {value!r:.40}")
    return value


def _take_list(fields: dict[str, Any], key: str, kind: type[T]) -> list[T]:
    return [_take({key: item}, key, kind) for item in _take(fields, key, list)]


def _require_all_taken(fields: Mapping[str, Any]) -> None:
    if fields:
        raise PoolsmithError(f"it has an unknown field '{next(iter(fields))}'")
