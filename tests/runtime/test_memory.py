import numpy as np
import pytest

from poolsmith.graph import load_model
from poolsmith.runtime.memory import megabytes_of
from tests.graph.builders import parse

FEED = {"x": np.ones(1, np.float32)}


def megabytes(length, feed=FEED):
    """onnxruntime makes the constant when the session opens, so the file does not show it."""
    model = parse(f"""g (float[1] x) => (float[1] y) {{
        size = Constant<value = int64[1] {{{length}}}>()
        table = ConstantOfShape<value = float[1] {{1}}>(size)
        index = Cast<to = 7>(x)
        y = Gather(table, index) }}""")
    return megabytes_of(load_model(model), feed, threads=1, library=False)


def test_memory_that_a_session_makes_for_itself_is_counted():
    assert megabytes(20_000_000) - megabytes(2) == pytest.approx(80, abs=15)


def test_a_model_that_does_not_run_has_no_figure():
    assert megabytes(2, feed={}) is None
