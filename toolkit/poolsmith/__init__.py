"""Fast pooling and reduce operators for ONNX models on CPUs, measured and verified."""

from importlib import import_module
from typing import TYPE_CHECKING

from poolsmith.errors import PoolsmithError
from poolsmith.runtime.library import get_library_path

if TYPE_CHECKING:
    from poolsmith.api import bench, build_layer, convert, inspect, optimize, session, verify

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


def __getattr__(name: str) -> object:
    """Importing onnx and onnxruntime takes most of a second, which `poolsmith lib` need not pay."""
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("poolsmith.api"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__, "__version__"})
