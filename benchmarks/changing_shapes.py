"""Times a small transformer whose input has another shape on each run, as in a text server.

python -m benchmarks.changing_shapes [--layers N] [--width N]
"""

import argparse
import time
from collections.abc import Sequence
from itertools import product
from random import Random
from statistics import median

import numpy as np
import onnx
import onnxruntime

import poolsmith
from poolsmith.cli.output import say
from poolsmith.runtime.wording import table
from poolsmith.specs import Array

HEADS = 4
SHAPES = list(product((1, 2), range(2, 66)))
"""Batch and length."""

LAYER = """
    q@ = MatMul(x@, wq) qb@ = Add(q@, bias) qh@ = Reshape(qb@, heads)
    k@ = MatMul(x@, wk) kb@ = Add(k@, bias) kh@ = Reshape(kb@, heads)
    v@ = MatMul(x@, wv) vb@ = Add(v@, bias) vh@ = Reshape(vb@, heads)
    qt@ = Transpose<perm = [0, 2, 1, 3]>(qh@) kt@ = Transpose<perm = [0, 2, 3, 1]>(kh@)
    vt@ = Transpose<perm = [0, 2, 1, 3]>(vh@)
    scores@ = MatMul(qt@, kt@) masked@ = Add(scores@, mask) weights@ = Softmax(masked@)
    mixed@ = MatMul(weights@, vt@) turned@ = Transpose<perm = [0, 2, 1, 3]>(mixed@)
    joined@ = Reshape(turned@, whole) o@ = MatMul(joined@, wo) ob@ = Add(o@, bias)
    sum@ = Add(ob@, x@) normed@ = LayerNormalization(sum@, gain, bias)
    up@ = MatMul(normed@, wup) upb@ = Add(up@, wide_bias) active@ = Gelu(upb@)
    down@ = MatMul(active@, wdown) downb@ = Add(down@, bias)
    total@ = Add(downb@, normed@) x# = LayerNormalization(total@, gain, bias)
"""


def transformer(layers: int, width: int) -> onnx.ModelProto:
    nodes = "".join(LAYER.replace("@", str(i)).replace("#", str(i + 1)) for i in range(layers))
    tokens = f"float[batch, length, {width}]"
    model = onnx.parser.parse_model(f"""<ir_version: 9, opset_import: ["": 20]>
        g ({tokens} x0, float[batch, 1, 1, length] mask) => ({tokens} x{layers}) {{{nodes}}}""")
    shapes = {f"w{name}": [width, width] for name in "qkvo"}
    shapes |= {"wup": [width, 4 * width], "wdown": [4 * width, width]}
    shapes |= {"gain": [width], "bias": [width], "wide_bias": [4 * width]}
    rng = np.random.default_rng(0)
    arrays: dict[str, Array] = {
        name: rng.standard_normal(shape, np.float32) / 8 for name, shape in shapes.items()
    }
    arrays |= {"heads": np.array([0, 0, HEADS, width // HEADS]), "whole": np.array([0, 0, width])}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(a, n) for n, a in arrays.items())
    return model


def session_of(model: onnx.ModelProto, *, ours: bool) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    if ours:
        options.register_custom_ops_library(poolsmith.get_library_path())
        model = poolsmith.convert(model)
        del model.functions[:]  # So that only the kernels can run.
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def race(
    sessions: Sequence[onnxruntime.InferenceSession], feeds: Sequence[dict[str, Array]], runs: int
) -> tuple[str, ...]:
    """The two take turns at each feed, and the last of their `runs` on it counts."""
    seconds = np.zeros((len(feeds), 2))
    for turn, feed in enumerate(feeds):
        for side in (turn % 2, 1 - turn % 2):
            for _ in range(runs):
                started = time.perf_counter()
                sessions[side].run(None, feed)
                seconds[turn, side] = time.perf_counter() - started
    times = (f"{1e6 * median(column):.0f} µs" for column in seconds.T)
    return (*times, f"{median(seconds[:, 0] / seconds[:, 1]):.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--layers", type=int, default=4)
    parser.add_argument("--width", type=int, default=32)
    arguments = parser.parse_args()

    model, rng = transformer(arguments.layers, arguments.width), np.random.default_rng(0)
    sessions = [session_of(model, ours=ours) for ours in (False, True)]
    feeds: list[dict[str, Array]] = [
        {
            "x0": rng.standard_normal((batch, length, arguments.width), np.float32),
            "mask": np.zeros((batch, 1, 1, length), np.float32),
        }
        for batch, length in Random(0).sample(SHAPES, len(SHAPES))
    ]
    rows = [
        ("each run's shape", "stock", "ours", "speed-up"),
        ("never seen before", *race(sessions, feeds, runs=1)),
        ("seen before, but not just now", *race(sessions, 4 * feeds, runs=1)),
        ("the same as the last", *race(sessions, 2 * feeds, runs=2)),
    ]
    say(*table(rows, {1, 2, 3}))


if __name__ == "__main__":
    main()
