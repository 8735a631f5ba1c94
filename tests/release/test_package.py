"""What an installation holds, and the example models."""

from importlib.resources import files
from pathlib import Path

import onnx
import pytest

import poolsmith

MODELS = sorted((Path(__file__).parents[2] / "models").glob("*.onnxtxt"))


def test_ships_its_types():
    assert (files("poolsmith") / "py.typed").is_file()


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_example_model_converts_and_verifies(path):
    converted = poolsmith.convert(path)
    onnx.checker.check_model(converted, full_check=True)
    assert any(node.domain == "ai.poolsmith" for node in converted.graph.node)
    assert poolsmith.verify(path, converted).equal
