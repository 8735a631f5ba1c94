"""Pools that an older onnxruntime computes differently from the text."""

import onnxruntime as ort
import pytest

from poolsmith import convert
from poolsmith.rewrite import Reason
from poolsmith.rewrite.ort_quirks import old_versions
from tests.rewrite.checking import assert_close, build, feeds_for, refusal, run, sites_of

COUNTED = "AveragePool<count_include_pad = 1, kernel_shape = [3, 3], strides = [2, 2]"
DROPPING = "MaxPool<kernel_shape = [2, 2], strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = 1"
MINOR_VERSION = int(ort.__version__.split(".")[1])


@pytest.mark.parametrize(
    ("pool", "size", "opset", "warning", "minor_versions"),
    [
        (DROPPING, 5, 13, old_versions.LAST_WINDOW_KEPT, [20]),
        (f"{COUNTED}, ceil_mode = 1", 6, 13, old_versions.OVERHANG_IN_DIVISOR, range(20, 29)),
        (f"{COUNTED}, pads = [1, 0, 1, 0]", 7, 19, old_versions.PADS_MIXED_UP, range(21, 25)),
    ],
)
def test_the_warning_names_the_versions_that_differ(pool, size, opset, warning, minor_versions):
    for length in ("W", size):
        model = build(f"float[1, 2, {length}, {size}] x", f"y = {pool}>(x)", opset=opset)
        assert sites_of(model)[0].warnings == (warning,)
    feeds = feeds_for(model)
    ours, stock = run(convert(model), feeds, native=True), run(model, feeds)
    assert_close(run(convert(model), feeds), stock)
    if MINOR_VERSION in minor_versions:
        with pytest.raises(AssertionError):
            assert_close(ours, stock)
    else:
        assert_close(ours, stock)


@pytest.mark.parametrize(
    ("pool", "size", "opset"),
    [
        (DROPPING, 6, 13),
        (f"{COUNTED}, ceil_mode = 1", 7, 13),
        (f"{COUNTED}, pads = [1, 0, 1, 0]", 7, 18),
    ],
)
def test_no_warning_where_all_versions_agree(pool, size, opset):
    (site,) = sites_of(build(f"float[1, 2, {size}, {size}] x", f"y = {pool}>(x)", opset=opset))
    assert not site.warnings


def test_no_rule_adds_a_deviation():
    body = "p = Pad(x, pads) y = AveragePool<kernel_shape = [3, 3]>(p)"
    model = build("float[1, 2, 6, 6] x", body, opset=19, pads=[0, 0, 1, 0] * 2)
    assert refusal(model, "fold_pad") is Reason.OLD_VERSIONS
