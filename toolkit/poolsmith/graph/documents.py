"""JSON files that users write or edit, and pydantic's complaints about them in plain words."""

import json
import os
import re
from collections import Counter
from pathlib import Path
from reprlib import repr as brief
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from poolsmith.errors import PoolsmithError

MAX_FILE_BYTES = 2**24

_MEMBER = re.compile(r"(function-\w+|json-or-python|literal|list)\[")
"""How pydantic names a member of a union, among the names of fields."""
_EXPECTED = {
    "bool_type": "true or false",
    "int_type": "an integer",
    "float_type": "a number",
    "string_type": "of type str",
    "string_unicode": "valid Unicode",
    "literal_error": "one of {expected}",
    "value_error": "{error}",
    **dict.fromkeys(("list_type", "sequence_str", "is_instance_of"), "a list"),
    **dict.fromkeys(("dict_type", "model_type"), "an object"),
}


def read_json(path: str | os.PathLike[str]) -> Any:
    try:
        with Path(path).open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if len(content) > MAX_FILE_BYTES:
            raise PoolsmithError(f"it may have at most {MAX_FILE_BYTES >> 20} MiB")
        return json.loads(content, object_pairs_hook=_without_repeats)
    except OSError as error:
        raise PoolsmithError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise PoolsmithError(f"{path} is not valid JSON: {error}") from error
    except PoolsmithError as error:
        raise PoolsmithError(f"{path}: {error}") from error


def first_fault(error: ValidationError) -> tuple[list[str], str]:
    """The names that lead to a field, and what is wrong with it, such as "must be a list, got 3".

    A validator of ours raises `ValueError` with what the value must be.
    """
    faults = error.errors()
    faults = [fault for fault in faults if fault["loc"][:1] == faults[0]["loc"][:1]]
    # Each member of a union complains. The one that got furthest is the one that was meant.
    meant = max(faults, key=_progress)
    steps = [step for step in meant["loc"] if isinstance(step, str)] or ["field name"]
    if meant["type"] == "extra_forbidden":
        return steps, "is unknown"
    names = [step for step in steps if not _MEMBER.match(step)]
    if meant["type"].startswith("missing"):
        return names, "is required"
    alike = (f for f in faults if _progress(f) == _progress(meant) and f["input"] is meant["input"])
    expected = ", or ".join(dict.fromkeys(map(_expected, alike)))
    return names, f"must be {expected}, got {brief(meant['input'])}"


def _progress(fault: ErrorDetails) -> tuple[int, bool]:
    return len(fault["loc"]), fault["type"] == "value_error"


def _expected(fault: ErrorDetails) -> str:
    words = _EXPECTED.get(fault["type"], "something else").format_map(fault.get("ctx", {}))
    if fault["type"] == "literal_error":
        return words.replace(" or ", ", ").replace("'", "")
    return words


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise PoolsmithError(f"{key!r} is given {count} times")
    return dict(pairs)
