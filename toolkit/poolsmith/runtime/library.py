"""Where the compiled operator library is."""

import sys
from importlib.resources import files
from importlib.resources.abc import Traversable

from poolsmith.errors import PoolsmithError

_FILE_NAMES = {"win32": "poolsmith.dll", "darwin": "libpoolsmith.dylib"}


def has_library() -> bool:
    """False after an install without a compiler."""
    return _library().is_file()


def get_library_path() -> str:
    """The path to give to `SessionOptions.register_custom_ops_library`."""
    if not has_library():
        raise PoolsmithError(
            f"the operator library is not built ({_library()} is missing): install a poolsmith "
            "wheel, or a C++ compiler and then run `pip install .` in the poolsmith checkout"
        )
    return str(_library())


def _library() -> Traversable:
    name = _FILE_NAMES.get(sys.platform, "libpoolsmith.so")
    # In an editable install the package lies in two folders, and `/` finds the right one.
    return files("poolsmith") / "lib" / name
