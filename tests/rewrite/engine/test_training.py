"""What a model's `training_info` needs outlives the rewrites."""

import pytest

from poolsmith import convert
from poolsmith.graph import load_model
from poolsmith.rewrite import Reason
from poolsmith.rewrite.rules.stock.opset_lowering import lower_opset
from tests.graph.builders import parse
from tests.rewrite.checking import build, ops, refusal


def training(model, read):
    step = parse(f"step () => (float next) {{ next = Neg({read}) }}")
    model.training_info.add().algorithm.CopyFrom(step.graph)
    return model


@pytest.mark.parametrize("read", ["gain", "scaled", "x", "y"])
def test_no_rewrite_takes_in_what_training_reads(read):
    body = "m = ReduceMax(x) d = Sub(x, m) scaled = Mul(d, gain) e = Exp(scaled) y = Sigmoid(e)"
    model = training(build("float[8, 64] x", body, gain=1.5), read)
    if read in ("x", "y"):
        assert ops(convert(model)) == "@Region"
    else:
        assert refusal(model, "region") is Reason.TRAINED
        assert ops(convert(model)) == "@ReduceMax Sub Mul Exp Sigmoid"


def test_the_opset_of_the_training_graphs_stays():
    model = build("float[1, 2, 8] x", "y = AveragePool<kernel_shape = [2]>(x)", opset=19)
    assert lower_opset(load_model(model)) is not None
    assert lower_opset(load_model(training(model, "y"))) is None
