"""Where the compiled operator library is."""

from importlib.resources import files

from poolsmith.errors import PoolsmithError


def get_library_path() -> str:
    """The path to give to `SessionOptions.register_custom_ops_library`."""
    library = files("poolsmith") / "lib" / "libpoolsmith.so"
    if not library.is_file():
        raise PoolsmithError(
            f"the operator library is not built ({library} is missing): "
            "run `pip install .` in the poolsmith checkout"
        )
    return str(library)
