"""Models that a release wrote stay runnable. record.py adds those of a new release."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest

import poolsmith
from poolsmith.operators import OPERATORS
from poolsmith.operators.regions.primitives import FOLDS, MAPS
from tests.release.record import WRITTEN, recorded_operators

PATHS = sorted(WRITTEN.glob("*/*.onnx"))


@pytest.mark.parametrize("way", ["kernels only", "no library", "converted to stock"])
@pytest.mark.parametrize("path", PATHS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_gives_its_recorded_outputs(path, way):
    options = ort.SessionOptions()
    model = poolsmith.convert(path, to="stock") if way == "converted to stock" else onnx.load(path)
    if way == "kernels only":
        options.register_custom_ops_library(poolsmith.get_library_path())
        del model.functions[:]
    session = ort.InferenceSession(model.SerializeToString(), options)
    with np.load(path.with_suffix(".npz")) as recorded:
        feed = {value.name: recorded[value.name] for value in session.get_inputs()}
        for value, actual in zip(session.get_outputs(), session.run(None, feed), strict=True):
            expected = recorded[value.name]
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), value.name
            slack = 1 if expected.dtype == np.uint8 else 1e-5  # One code, or rounding.
            np.testing.assert_allclose(
                actual.astype(float), expected, rtol=1e-5, atol=slack, err_msg=value.name
            )


def test_every_operator_is_recorded():
    assert recorded_operators() == OPERATORS.keys()


def test_every_primitive_of_a_region_is_recorded():
    nodes = (node for path in PATHS for node in onnx.load(path).graph.node)
    programs = (a.s.decode() for node in nodes for a in node.attribute if a.name == "program")
    recorded = {line.split()[0] for program in programs for line in program.split(";")}
    assert {*MAPS, *FOLDS} - recorded == set()
