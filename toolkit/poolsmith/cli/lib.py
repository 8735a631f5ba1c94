"""`poolsmith lib`"""

from poolsmith.runtime.library import get_library_path


def lib() -> None:
    """Print the path of the operator library."""
    print(get_library_path())
