"""Hard models with recorded right outputs: each gives them, or is left alone for a reason."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from poolsmith import convert
from poolsmith.rewrite import Reason
from poolsmith.rewrite.ort_quirks.old_versions import OVERHANG_IN_DIVISOR
from tests.rewrite.checking import assert_close, ops, run, sites_of

CASES = Path(__file__).parents[1] / "data" / "cases"
INDEX = {case["name"]: case for case in json.loads((CASES / "index.json").read_text())}

WARNED_OF = {
    "valid_with_ceil": Reason.VALID_WITH_CEIL,
    "same_dilated_shape": Reason.SAME_WITH_DILATION,
    "same_negative_pad_maxpool": Reason.NEGATIVE_SAME_PADDING,
    "same_negative_pad_avgpool": Reason.NEGATIVE_SAME_PADDING,
    "kernel_over_input_stride2": Reason.KERNEL_BEYOND_INPUT,
    "kernel_over_input_16ch": Reason.KERNEL_BEYOND_INPUT,
    "dilated_window_without_data_max": Reason.EMPTY_WINDOW,
    "dilated_window_without_data_avg": Reason.EMPTY_WINDOW,
    "qdq_avgpool_ceil_include_pad": Reason.OVERHANG_COUNTED,
    "ceil_include_pad_op11": Reason.OLD_VERSIONS,
}
LEFT_ALONE = WARNED_OF | {
    "four_spatial_dims": Reason.TOO_MANY_AXES,
    "axes_runtime_input": Reason.RUNTIME_AXES,
}
MOVED = sorted(INDEX.keys() - LEFT_ALONE.keys())


def load(name):
    arrays = np.load(CASES / f"{name}.npz")
    model = onnx.parser.parse_model((CASES / f"{name}.onnxtxt").read_text())
    feeds = {key[3:]: arrays[key] for key in arrays if key.startswith("in:")}
    return model, feeds, [arrays[f"out:{output.name}"] for output in model.graph.output]


@pytest.mark.parametrize("optimize", [False, True])
@pytest.mark.parametrize("name", MOVED)
def test_kernels_give_the_recorded_outputs(name, optimize):
    model, feeds, expected = load(name)
    result = convert(model)
    assert not [
        op for op in ops(result).split() if op[0] != "@" and ("Pool" in op or "Reduce" in op)
    ]
    assert_close(run(result, feeds, native=True, optimize=optimize), expected)


@pytest.mark.parametrize("name", MOVED)
def test_what_ran_before_runs_without_the_library(name):
    model, feeds, expected = load(name)
    result = convert(model)
    for optimize, level in enumerate(("stock_ort_opt_off", "stock_ort_opt_default")):
        if INDEX[name][level].startswith("refuses"):
            continue
        is_right = INDEX[name][level] == "agrees"
        before = expected if is_right else run(model, feeds, optimize=optimize)
        assert_close(run(result, feeds, optimize=optimize), before)


@pytest.mark.parametrize(("name", "reason"), LEFT_ALONE.items())
def test_the_others_are_left_alone_for_a_reason(name, reason):
    model, _, _ = load(name)
    (site,) = sites_of(model)
    assert not site.rewrites
    assert site.refusals[0].reason is reason
    warning = OVERHANG_IN_DIVISOR if reason is Reason.OLD_VERSIONS else reason
    assert site.warnings == ((warning,) if name in WARNED_OF else ())
    assert ops(convert(model)) == ops(model)


def test_a_model_that_kills_onnxruntime_is_no_worse_afterwards(tmp_path):
    model, _, _ = load("kernel_over_input_16ch")
    onnx.save(convert(model), tmp_path / "model.onnx")
    script = """
import sys, numpy, onnxruntime
options = onnxruntime.SessionOptions()
options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
arrays = numpy.load(sys.argv[2])
(y,) = onnxruntime.InferenceSession(sys.argv[1], options).run(None, {"x": arrays["in:x"]})
assert y.shape == arrays["out:y"].shape
"""
    files = tmp_path / "model.onnx", CASES / "kernel_over_input_16ch.npz"
    subprocess.run([sys.executable, "-c", script, *files], check=True)
