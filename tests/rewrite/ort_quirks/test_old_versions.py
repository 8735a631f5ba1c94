"""Pools that an older onnxruntime computes differently from the text."""

import numpy as np
import onnxruntime as ort
import pytest

from poolsmith import convert
from poolsmith.graph import attributes_of, load_model
from poolsmith.rewrite import Reason
from poolsmith.rewrite.ort_quirks import old_versions
from poolsmith.rewrite.rules.stock.opset_lowering import lower_opset
from poolsmith.runtime.single_node import run_operator
from tests.rewrite.checking import build, feeds_for, ops, refusal, run, sites_of

COUNTED = "AveragePool<count_include_pad = 1, kernel_shape = [3, 3], strides = [2, 2]"
DROPPING = "MaxPool<kernel_shape = [2, 2], strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = 1"
MINOR_VERSION = int(ort.__version__.split(".")[1])


@pytest.mark.parametrize(
    ("pool", "size", "opset", "warning", "minor_versions"),
    [
        (f"{COUNTED}, ceil_mode = 1", 6, 13, old_versions.OVERHANG_IN_DIVISOR, range(23, 29)),
        (f"{COUNTED}, pads = [1, 0, 1, 0]", 7, 19, old_versions.PADS_MIXED_UP, (23, 24)),
    ],
)
def test_a_pool_that_a_supported_version_miscounts_is_left_alone(
    pool, size, opset, warning, minor_versions
):
    for length in ("W", size):
        model = build(f"float[1, 2, {length}, {size}] x", f"y = {pool}>(x)", opset=opset)
        (site,) = sites_of(model)
        assert site.warnings == (warning,)
        assert site.refusals[0].reason is Reason.OLD_VERSIONS
        assert not site.rewrites
        assert lower_opset(load_model(model)) is None
        assert ops(convert(model)) == "AveragePool"

    # The warning names just the versions that differ from our kernel.
    feeds = feeds_for(model)
    (ours,) = run_operator("AveragePool", attributes_of(site.node), feeds["x"])
    (stock,) = run(model, feeds)
    assert np.allclose(ours, stock, atol=1e-5) == (MINOR_VERSION not in minor_versions)


@pytest.mark.parametrize(
    ("pool", "size", "opset"),
    [
        (DROPPING, 5, 13),
        (f"{COUNTED}, ceil_mode = 1", 7, 13),
        (f"{COUNTED}, pads = [1, 0, 1, 0]", 7, 18),
    ],
)
def test_a_pool_is_rewritten_where_all_supported_versions_agree(pool, size, opset):
    (site,) = sites_of(build(f"float[1, 2, {size}, {size}] x", f"y = {pool}>(x)", opset=opset))
    assert site.rewrites
    assert not site.warnings


def test_no_rule_adds_a_deviation():
    body = "p = Pad(x, pads) y = AveragePool<kernel_shape = [3, 3]>(p)"
    model = build("float[1, 2, 6, 6] x", body, opset=19, pads=[0, 0, 1, 0] * 2)
    assert refusal(model, "fold_pad") is Reason.OLD_VERSIONS
