"""ONNX's own tests of the pooling and reduce operators, with their axes made constant."""

import pkgutil
import warnings
from functools import cache
from importlib import import_module

import numpy as np
import onnx
from onnx import numpy_helper
from onnx.backend.test.case import node as node_cases

from poolsmith import convert
from poolsmith.specs.onnx import GLOBAL_POOLS, POOLS, REDUCTIONS
from tests.rewrite.checking import ops, run, sites_of

NEWEST_OPSET_OF_OLDEST_RUNTIME = 21
# Its recorded output counts the ceil_mode overhang as padding. onnxruntime does not, nor do we.
MISRECORDED = "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"


@cache
def cases():
    """Importing a module generates its cases. Importing all of them would take many seconds."""
    with warnings.catch_warnings(action="ignore"):
        for module in pkgutil.iter_modules(node_cases.__path__):
            if "pool" in module.name or module.name.startswith("reduce"):
                import_module(f"{node_cases.__name__}.{module.name}")
    family = {*POOLS, *GLOBAL_POOLS, *REDUCTIONS}
    return [case for case in node_cases._NodeTestCases if ops(case.model) in family]


def prepared(case):
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    (x, *axes), expected = case.data_sets[0]
    for array in axes:
        model.graph.initializer.append(numpy_helper.from_array(array, model.graph.input.pop().name))
    return model, {model.graph.input[0].name: x}, expected


def test_nearly_all_run_on_our_kernels_and_none_wrongly():
    moved = 0
    for case in cases():
        model, feeds, expected = prepared(case)
        result = convert(model)
        if not ops(result).startswith("@"):
            assert all(site.rewrites or site.refusals for site in sites_of(model)), case.name
            continue
        if case.name == MISRECORDED:
            model.opset_import[0].version, model.ir_version = NEWEST_OPSET_OF_OLDEST_RUNTIME, 10
            expected = run(model, feeds)
        # Only our node is left, and the installed onnx may be newer than onnxruntime.
        result.opset_import[0].version = NEWEST_OPSET_OF_OLDEST_RUNTIME
        result.ir_version = 10
        for got, want in zip(run(result, feeds, native=True), expected, strict=True):
            np.testing.assert_allclose(got, want, case.rtol, 1e-6, err_msg=case.name, strict=True)
        moved += 1
    assert len(cases()) > 140
    assert moved >= 0.95 * len(cases())
