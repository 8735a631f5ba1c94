"""Builds small models, and holds every rewrite of them to the source's results."""

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper

from poolsmith import convert, get_library_path
from poolsmith.graph import load_model, to_proto
from poolsmith.graph.native_names import operator_name
from poolsmith.operators import DOMAIN
from poolsmith.rewrite import apply_rewrites, find_sites

SYMBOL_SIZES = {"N": 2, "B": 2, "H": 9, "W": 10, "S": 5}


def build(inputs, body, *, outputs="y", opset=18, functions="", **constants):
    """Outputs get their types by inference. Python floats become float32 constants."""
    results = ", ".join(outputs.split())
    imports = f'"": {opset}, "com.microsoft": 1, "local": 1, "other": 1'
    header = f"<ir_version: 10, opset_import: [{imports}]>"
    model = onnx.parser.parse_model(f"{header} g ({inputs}) => ({results}) {{{body}}} {functions}")
    for name, value in constants.items():
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    return model


def feeds_for(model):
    rng, feeds = np.random.default_rng(0), {}
    constants = {tensor.name for tensor in model.graph.initializer}
    for value in (value for value in model.graph.input if value.name not in constants):
        tensor = value.type.tensor_type
        shape = [SYMBOL_SIZES.get(dim.dim_param, dim.dim_value) for dim in tensor.shape.dim]
        dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        if dtype.kind == "f":
            feeds[value.name] = np.asarray(rng.standard_normal(shape), dtype)
        elif dtype.kind in "iu" and dtype.itemsize == 1:
            feeds[value.name] = np.asarray(rng.integers(0, 256, shape)).astype(dtype)
        else:
            feeds[value.name] = np.asarray(rng.random(shape) < 0.7, dtype)
    return feeds


def run(model, feeds, **how):
    return session_of(model, **how).run(None, feeds)


def session_of(model, *, native=False, optimize=False):
    """With `native`, our bodies are removed first, so that only the kernels can have run."""
    options = ort.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    if not optimize:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    if native:
        options.register_custom_ops_library(get_library_path())
        model = without_bodies(model)
    return ort.InferenceSession(model.SerializeToString(), options)


def without_bodies(model):
    bare = onnx.ModelProto()
    bare.CopyFrom(model)
    del bare.functions[:]
    bare.functions.extend(function for function in model.functions if function.domain != DOMAIN)
    return bare


def assert_close(actual, expected):
    for got, want in zip(actual, expected, strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        is_code = want.dtype.kind in "iu" and want.dtype.itemsize == 1
        if want.dtype.kind == "f":
            tolerance = 2e-3 if want.dtype == np.float16 else 2e-5
            np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance)
        elif is_code:
            np.testing.assert_allclose(got.astype(int), want.astype(int), atol=1)
        else:
            np.testing.assert_array_equal(got, want)


def assert_equivalent(source, rewritten, feeds=None):
    """On our kernels, on their bodies, and after a round trip to plain ONNX."""
    feeds = feeds_for(source) if feeds is None else feeds
    expected = run(source, feeds)
    assert_close(run(rewritten, feeds, native=True, optimize=True), expected)
    assert_close(run(rewritten, feeds, optimize=True), expected)
    plain = convert(rewritten, to="stock")
    assert DOMAIN.encode() not in plain.SerializeToString()
    assert_close(run(plain, feeds), expected)
    assert [v.name for v in rewritten.graph.output] == [v.name for v in source.graph.output]
    onnx.shape_inference.infer_shapes(plain, check_type=True)


def nodes_in(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes_in(attribute.g)


def ops(model):
    """The operators in order, constants aside. Ours have an @ in front, and no prefix."""
    nodes = (node for node in nodes_in(model.graph) if node.op_type != "Constant")
    return " ".join("@" * (node.domain == DOMAIN) + operator_name(node.op_type) for node in nodes)


def converted(model, feeds=None, *, skip="region"):
    """The operators that `convert` leaves, once its result is found to be right."""
    result = convert(model, skip=skip)
    assert_equivalent(model, result, feeds)
    return ops(result)


def offered(model, rule, feeds=None):
    """The operators that each of a rule's rewrites leaves, once each is found to be right."""
    graph = load_model(model)
    rewrites = [r for site in find_sites(graph) for r in site.rewrites if r.rule == rule]
    results = [to_proto(apply_rewrites(graph, [rewrite])) for rewrite in rewrites]
    for result in results:
        assert_equivalent(model, result, feeds)
    return [ops(result) for result in results]


def sites_of(model):
    return find_sites(load_model(model))


def refusal(model, rule="any", site=None):
    """The one reason that a rule gives for offering nothing. "any" stands for the node itself."""
    sites = sites_of(model) if site is None else [sites_of(model)[site]]
    assert not [r for site in sites for r in site.rewrites if r.rule == rule]
    (reason,) = {r.reason for site in sites for r in site.refusals if r.rule == rule}
    return reason
