import numpy as np
import pytest

from poolsmith.graph import load_model
from poolsmith.graph.shapes.proof import prove_shapes
from poolsmith.graph.shapes.symbols import shape_of
from tests.rewrite.checking import build


def proved(proto):
    """The shapes of the outputs."""
    model = load_model(proto)
    prove_shapes(model)
    return [shape_of(y) for y in model.graph.outputs]


def test_sizes_are_followed_through_any_number_of_computed_pads():
    """Each pads to a multiple of the next number, as a windowed transformer does in each block."""
    body = " ".join(
        f"""s{i} = Shape(v{i}) r{i} = Mod(s{i}, m{i}) n{i} = Sub(m{i}, r{i})
        p{i} = Concat<axis = 0>(zero, n{i}) v{i + 1} = Pad(v{i}, p{i})"""
        for i in range(6)
    )
    multiples = {f"m{i}": [i + 2] for i in range(6)}
    model = build("float[5] v0", body, outputs="v6", zero=[0], **multiples)
    assert proved(model) == [(21,)]


@pytest.mark.parametrize(
    ("body", "keeps_size"),
    [
        ("y = Conv<pads = [1, 1]>(x, w)", True),
        ("y = Conv<pads = [3, 1], dilations = [2]>(x, w)", True),
        ('y = Conv<auto_pad = "SAME_UPPER">(x, w)', True),
        ("p = MaxPool<kernel_shape = [3], pads = [1, 1]>(x) y = Add(p, x)", True),
        ("y = Conv<pads = [1, 0]>(x, w)", False),
        ("y = Conv<pads = [1, 1], strides = [2]>(x, w)", False),
    ],
)
def test_a_window_that_keeps_a_size_keeps_its_symbol(body, keeps_size):
    (shape,) = proved(build("float[N, 2, T] x", body, w=np.ones((2, 2, 3))))
    assert (shape == ("N", 2, "T")) is keeps_size


def test_the_same_sizes_broadcast_to_the_same_symbol():
    body = "p = Add(a, b) q = Mul(b, a) r = Sub(p, a) s = Add(r, c)"
    model = build("float[A] a, float[B] b, float[C] c", body, outputs="p q r s")
    p, q, r, s = proved(model)
    assert p == q == r
    assert len({p, s, ("A",), ("B",), ("C",)}) == 5


def test_an_input_declared_as_a_scalar_has_no_known_rank():
    assert proved(build("float x", "y = Neg(x)")) == [None]
