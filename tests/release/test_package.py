"""What an installation holds, and the example models."""

from importlib import import_module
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


@pytest.mark.parametrize(
    ("module", "name"),
    [
        ("dialects.onnx", "pool_spec"),
        ("dialects.layer", "build_layer"),
        ("optimizer", "UnverifiedError"),
        ("rewrite", "convert"),
        ("testing", "assert_equivalent"),
    ],
)
def test_released_names_stay_importable(module, name):
    assert callable(getattr(import_module(f"poolsmith.{module}"), name))
