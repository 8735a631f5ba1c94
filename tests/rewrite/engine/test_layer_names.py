"""Fused nodes go by the name of the layer that they spell."""

import pytest

from poolsmith import convert
from poolsmith.graph import load_model
from poolsmith.rewrite import default_rewrites, find_sites
from poolsmith.rewrite.engine.layer_names import name_of_node, name_of_rewrite
from tests.graph.builders import parse

CONSTANTS = """float one = {1}, float half = {0.5}, float root2 = {1.4142135}, float eps = {1e-5},
    float two = {2}, float three = {3}, float cubic = {0.044715}, float slope = {0.7978846},
    int64[1] last = {-1}, int64[3] groups = {2, 2, 16}, int64[3] back = {2, 4, 8},
    float[2] g2 = {1, 1}, float[2] b2 = {0, 0}, float[4] g4 = {1, 2, 3, 4}"""
SCALED = "e = Add(v, eps) r = Sqrt(e) y = Div(d, r)"
LAYERS = [
    ("GELU", "a = Div(x, root2) b = Erf(a) c = Add(b, one) d = Mul(x, c) y = Mul(d, half)"),
    (
        "GELU",
        """p = Pow(x, three) q = Mul(p, cubic) s = Add(x, q) u = Mul(s, slope) t = Tanh(u)
        c = Add(t, one) h = Mul(x, half) y = Mul(h, c)""",
    ),
    (
        "LayerNorm",
        f"m = ReduceMean(x, last) d = Sub(x, m) s = Pow(d, two) v = ReduceMean(s, last) {SCALED}",
    ),
    ("RMSNorm", f"d = Neg(x) s = Mul(d, d) v = ReduceMean(s, last) {SCALED}"),
    (
        "GroupNorm + SiLU",
        """a = Reshape(x, groups) b = InstanceNormalization(a, g2, b2) c = Reshape(b, back)
        s = Sigmoid(c) y = Mul(c, s)""",
    ),
    ("InstanceNorm + Relu", "a = InstanceNormalization(x, g4, g4) y = Relu(a)"),
    (
        "Softmax",
        "m = ReduceMax(x, last) d = Sub(x, m) e = Exp(d) s = ReduceSum(e, last) y = Div(e, s)",
    ),
    ("Softmax", "a = Mul(x, half) y = Softmax(a)"),
    ("LogSoftmax", "a = Mul(x, half) y = LogSoftmax(a)"),
    # These only look like a SiLU, a GELU and a norm.
    ("ReduceMean + Sigmoid", "m = ReduceMean(x, last) s = Sigmoid(m) y = Mul(x, s)"),
    ("Erf", "b = Erf(x) c = Add(b, two) y = Mul(x, c)"),
    ("ReduceMean", f"d = Neg(x) v = ReduceMean(x, last) {SCALED}"),
    ("Mul + Add", "a = Mul(x, two) y = Add(a, x)"),
]


@pytest.mark.parametrize(("name", "nodes"), LAYERS)
def test_a_layer_has_one_name_before_and_after_it_is_fused(name, nodes):
    model = parse(f"g (float[2, 4, 8] x) => (float[2, 4, 8] y) <{CONSTANTS}> {{ {nodes} }}")
    (rewrite,) = default_rewrites(find_sites(load_model(model)))
    assert name_of_rewrite(rewrite) == name
    fused = load_model(convert(model))
    assert [name_of_node(node, fused) for node in fused.graph if node.domain] == [name]
