"""Small models for the tests of files, sessions and commands."""

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper


def parse(text, opset=18, ir_version=9):
    imports = f'"": {opset}, "com.microsoft": 1, "other": 1'
    return onnx.parser.parse_model(f"<ir_version: {ir_version}, opset_import: [{imports}]> {text}")


def weighted_model():
    """A reduction whose axes are a small tensor, and a product with a large one."""
    model = parse("""
        weighted (float[2, 8, 32] x) => (float[2, 32] y) {
            mean = ReduceMean<keepdims = 0>(x, axes)
            y = MatMul(mean, weights)
        }""")
    weights = np.random.default_rng(0).standard_normal((32, 32), np.float32)
    model.graph.initializer.extend(
        [
            numpy_helper.from_array(np.array([1]), "axes"),
            numpy_helper.from_array(weights, "weights"),
        ]
    )
    return model


def save_external(path, location="weights.bin", **options):
    """`weighted_model` with every tensor outside the file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(
        weighted_model(),
        path,
        save_as_external_data=True,
        location=location,
        size_threshold=0,
        **options,
    )
    return path


def computes_like_weighted_model(model):
    """Whether plain onnxruntime gets the right result from this path or ModelProto."""
    x = np.random.default_rng(1).standard_normal((2, 8, 32), np.float32)
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    (y,) = ort.InferenceSession(source).run(None, {"x": x})
    weights = numpy_helper.to_array(weighted_model().graph.initializer[1])
    return np.allclose(y, x.mean(1) @ weights, atol=1e-5)


def nested_model(depth):
    model = parse("nested (float[1] x, bool c) => (float[1] y0) { y0 = Relu(x) }")
    graph = model.graph
    for level in range(1, depth + 1):
        inner = parse(f"then () => (float[1] y{level}) {{ y{level} = Relu(x) }}").graph
        other = parse(f"other () => (float[1] e{level}) {{ e{level} = Neg(x) }}").graph
        branches = {"else_branch": other, "then_branch": inner}
        graph.node[0].CopyFrom(helper.make_node("If", ["c"], [f"y{level - 1}"], **branches))
        graph = graph.node[0].attribute[1].g
    return model
