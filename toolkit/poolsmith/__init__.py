"""Fast pooling and reduce operators for ONNX models on CPUs, measured and verified."""

from importlib import import_module
from typing import TYPE_CHECKING

from poolsmith.errors import PoolsmithError
from poolsmith.runtime.library import get_library_path

if TYPE_CHECKING:
    from poolsmith.dialects.layer import build_layer
    from poolsmith.optimizer import bench, inspect, optimize
    from poolsmith.reports import verify
    from poolsmith.rewrite import convert
    from poolsmith.runtime.sessions import session

__all__ = [
    "PoolsmithError",
    "bench",
    "build_layer",
    "convert",
    "get_library_path",
    "inspect",
    "optimize",
    "session",
    "verify",
]

# Importing onnx and onnxruntime takes most of a second, which `poolsmith lib` should not pay.
_LAZY = {
    "bench": "poolsmith.optimizer",
    "build_layer": "poolsmith.dialects.layer",
    "convert": "poolsmith.rewrite",
    "inspect": "poolsmith.optimizer",
    "optimize": "poolsmith.optimizer",
    "session": "poolsmith.runtime.sessions",
    "verify": "poolsmith.reports",
}


def __getattr__(name: str) -> object:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__, "__version__"})
