"""Models at the edge of a rule. Whatever we write of one gives the source's recorded outputs."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

from poolsmith import convert, optimize
from poolsmith.graph import load_model, to_proto
from poolsmith.rewrite import apply_rewrites, find_sites
from poolsmith.rewrite.rules.stock.opset_lowering import lower_opset
from tests.rewrite.checking import assert_close, run

FOLDER = Path(__file__).parents[1] / "data" / "rewrites"
COMMANDS = {
    case["name"]: case["command"] for case in json.loads((FOLDER / "index.json").read_text())
}


def path_of(name):
    (path,) = FOLDER.glob(f"{name}.onnx*")
    return path


def assert_gives_the_recorded_outputs(name, written):
    arrays = np.load(FOLDER / f"{name}.npz")
    feeds = {key[3:]: arrays[key] for key in arrays if key.startswith("in:")}
    names = [f"out:{output.name}" for output in written.graph.output]
    plain = convert(written, to="stock")
    for model, native in ((written, True), (written, False), (plain, False)):
        results = dict(zip(names, run(model, feeds, native=native, optimize=True), strict=True))
        recorded = [key for key in arrays if key.startswith("out:")]
        assert_close([results[key] for key in recorded], [arrays[key] for key in recorded])


@pytest.mark.parametrize("name", COMMANDS)
def test_convert(name):
    assert_gives_the_recorded_outputs(name, convert(path_of(name)))


@pytest.mark.parametrize("name", COMMANDS)
def test_everything_that_optimize_may_choose(name):
    model = load_model(path_of(name))
    rewrites = (rewrite for site in find_sites(model) for rewrite in site.rewrites)
    candidates = [apply_rewrites(model, [rewrite]) for rewrite in rewrites]
    for candidate in (*candidates, lower_opset(model) or model):
        assert_gives_the_recorded_outputs(name, to_proto(candidate))


@pytest.mark.parametrize(
    "name", [name for name, command in COMMANDS.items() if "optimize" in command]
)
def test_optimize(name):
    result = optimize(path_of(name), stock_only="--stock-only" in COMMANDS[name], budget=1)
    assert isinstance(result.model, onnx.ModelProto)
    assert_gives_the_recorded_outputs(name, result.model)
