"""Pools that change nothing, and Pads that can become a pool's own padding."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from poolsmith.rewrite import Reason
from tests.rewrite.checking import build, converted, offered, refusal, sites_of

X = "float[N, 3, 6, 7] x"
RING = [0, 0, 1, 1, 0, 0, 1, 1]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("p = MaxPool<kernel_shape = [1, 1]>(x) y = Relu(p)", "Relu"),
        (
            "p = MaxPool<kernel_shape = [1, 1]>(x) y = AveragePool<kernel_shape = [1, 1]>(p)",
            "Identity",
        ),
        ("p = GlobalMaxPool(x) q = GlobalAveragePool(p) y = Relu(q)", "@GlobalMaxPool Relu"),
        ("y = MaxPool<kernel_shape = [1, 1], strides = [2, 1]>(x)", "@MaxPool"),
        ("y = LpPool<kernel_shape = [1, 1]>(x)", "@LpPool"),
        ("p, y = MaxPool<kernel_shape = [1, 1]>(x)", "@MaxPoolWithIndices"),
    ],
)
def test_only_a_pool_that_changes_nothing_is_removed(body, expected):
    assert converted(build(X, body)) == expected


def padded(pool, *, pad="Pad(x, pads)", pads=RING, inputs=X, outputs="y", **constants):
    op, _, attributes = pool.partition(" ")
    attributes = ", ".join(filter(None, ["kernel_shape = [3, 3]", attributes]))
    body = f"r = Relu(x) p = {pad} {outputs.replace(' ', ', ')} = {op}<{attributes}>(p)"
    return build(inputs, body, outputs=outputs, pads=pads, **constants)


@pytest.mark.parametrize(
    "model",
    [
        padded("AveragePool"),
        padded("AveragePool count_include_pad = 1, pads = [1, 0, 0, 1]"),
        padded("AveragePool", pad='Pad(x, pads, "", axes)', pads=[1, 2], axes=[-1]),
        padded("LpPool"),
        padded("MaxPool", pad="Pad(x, pads, low)", low=-np.inf),
        padded("MaxPool", pad="Pad(r, pads)"),
        padded("MaxPool strides = [2, 2]", pad='Pad<mode = "edge">(x, pads)'),
        build(X, f"p = Pad<pads = {RING}>(x) y = AveragePool<kernel_shape = [2, 2]>(p)", opset=9),
    ],
)
def test_an_exact_fold_is_offered_native_and_stock(model):
    native, stock = offered(model, "fold_pad")
    assert "Pad" not in native + stock
    assert ("@" in native, "@" in stock) == (True, False)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (padded("MaxPool"), Reason.PAD_VALUE),
        (padded("AveragePool", pad="Pad(x, pads, one)", one=1.0), Reason.PAD_VALUE),
        (padded("AveragePool", pad='Pad<mode = "reflect">(x, pads)'), Reason.PAD_VALUE),
        (padded("MaxPool dilations = [2, 2]", pad='Pad<mode = "edge">(x, pads)'), Reason.PAD_VALUE),
        (padded("AveragePool pads = [1, 1, 1, 1]"), Reason.PAD_DIVISOR),
        (padded("AveragePool", pads=[0, 0, 3, 0, 0, 0, 0, 0]), Reason.PAD_TOO_WIDE),
        (padded("AveragePool", pads=[0, 1, 0, 0, 0, 0, 0, 0]), Reason.PAD_NOT_SPATIAL),
        (padded("AveragePool", pads=[0, 0, -1, 0, 0, 0, 0, 0]), Reason.PAD_NOT_SPATIAL),
        (
            padded("AveragePool", pad="Pad(x, k)", inputs=f"{X}, int64[8] k"),
            Reason.PAD_NOT_CONSTANT,
        ),
        (padded("LpPool ceil_mode = 1, strides = [4, 4]"), Reason.PAD_MOVES_WINDOWS),
        (padded("MaxPool", pad="Pad(r, pads)", outputs="y i"), Reason.INDICES),
    ],
)
def test_an_inexact_fold_is_refused(model, reason):
    assert refusal(model, "fold_pad") is reason


@settings(max_examples=80, derandomize=True, deadline=None)
@given(
    size=st.integers(4, 9),
    kernel=st.integers(2, 4),
    stride=st.integers(1, 4),
    ceil_mode=st.integers(0, 1),
    own=st.lists(st.integers(0, 1), min_size=2, max_size=2),
    added=st.lists(st.integers(0, 2), min_size=2, max_size=2),
    pool=st.sampled_from(["MaxPool<", "AveragePool<", "AveragePool<count_include_pad = 1,"]),
)
def test_whatever_is_folded_is_exact(size, kernel, stride, ceil_mode, own, added, pool):
    body = f"""r = Relu(x) p = Pad(r, pads)
        y = {pool} kernel_shape = [{kernel}], strides = [{stride}], pads = {own},
            ceil_mode = {ceil_mode}>(p)"""
    model = build(f"float[1, 2, {size}] x", body, opset=22, pads=[0, 0, added[0], 0, 0, added[1]])
    (site,) = sites_of(model)
    assert offered(model, "fold_pad") or refusal(model, "any" if site.warnings else "fold_pad")
