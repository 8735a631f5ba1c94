"""Transposes around pools and reductions."""

import pytest

from poolsmith.rewrite import Reason
from tests.rewrite.checking import build, converted, offered, refusal

X = "float[N, 6, 7, 3] x"
IN, OUT = "t = Transpose<perm = [0, 3, 1, 2]>(x)", "y = Transpose<perm = [0, 2, 3, 1]>(p)"
POOL = "p = MaxPool<kernel_shape = [2, 3], strides = [2, 1]>(t)"


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool", "LpPool"])
def test_both_transposes_are_absorbed(op):
    body = f"{IN} p = {op}<kernel_shape = [2, 3], pads = [1, 0, 0, 1]>(t) {OUT}"
    assert converted(build(X, body)) == f"@ChannelsLast{op}"
    assert converted(build(X, f"{IN} p = Global{op}(t) {OUT}")) == f"@ChannelsLastGlobal{op}"


@pytest.mark.parametrize(
    ("outputs", "expected"),
    [("y t", "Transpose @ChannelsLastMaxPool"), ("y p", "@ChannelsLastMaxPool Transpose")],
)
def test_a_transpose_stays_for_its_other_users(outputs, expected):
    assert converted(build(X, f"{IN} {POOL} {OUT}", outputs=outputs)) == expected


def test_two_pools_never_both_take_the_transpose_between_them():
    swap, pool = "Transpose<perm = [0, 2, 1]>", "AveragePool<kernel_shape = [2]>"
    body = f"a = {swap}(x) b = {pool}(a) c = {swap}(b) d = {pool}(c) y = {swap}(d)"
    assert converted(build("float[2, 6, 7] x", body, outputs="y c")).count("Pool") == 2


def test_a_transpose_after_the_pool_alone_is_only_offered():
    model = build("float[N, 3, 6, 7] t", f"{POOL} {OUT}")
    assert offered(model, "channels_last") == ["Transpose @ChannelsLastMaxPool"]
    assert converted(model) == "@MaxPool Transpose"


def test_another_permutation_is_no_layout():
    body = f"t = Transpose<perm = [0, 3, 2, 1]>(x) {POOL} y = Transpose<perm = [0, 3, 2, 1]>(p)"
    assert converted(build(X, body)) == "Transpose @MaxPool Transpose"


def test_indices_would_count_in_the_other_layout():
    body = f"{IN} p, i = MaxPool<kernel_shape = [2, 2]>(t) {OUT}"
    assert refusal(build(X, body, outputs="y i"), "channels_last") is Reason.INDICES


@pytest.mark.parametrize(
    ("reduction", "axes", "expected"),
    [
        ("y = ReduceMean<keepdims = 0>(t, axes)", [2, 3], "@ReduceMean"),
        ("y = ReduceMax<keepdims = 0>(t, axes)", [2], "@ReduceMax Transpose"),
        ("y = ReduceSum(t, axes)", [1], "@ReduceSum Transpose"),
        (f"p = ReduceL1(t, axes) {OUT}", [0, -1], "@ReduceL1"),
    ],
)
def test_a_reduction_absorbs_the_transpose_into_its_axes(reduction, axes, expected):
    assert converted(build(X, f"{IN} {reduction}", axes=axes)) == expected
