import gc
from pathlib import Path

import numpy as np
import onnx_ir as ir
from onnx import numpy_helper

from poolsmith.graph import load_model
from poolsmith.runtime.sessions import open_session, run
from poolsmith.runtime.weight_store import WeightStore
from tests.graph.builders import parse


def test_weights_are_written_once_and_go_with_the_store():
    proto = parse("g (float[1, 131] x) => (float[1, 131] y) { a = MatMul(x, v) y = MatMul(a, w) }")
    v, w = np.random.default_rng(0).integers(-3, 3, (2, 131, 131)).astype(np.float32)
    proto.graph.initializer.extend(
        [numpy_helper.from_array(v, "v"), numpy_helper.from_array(w, "w")]
    )
    model, store = load_model(proto), WeightStore()
    copies = [store.copy_of(model), store.copy_of(model)]

    (file,) = {Path(t.const_value.path) for c in copies for t in c.graph.initializers.values()}
    assert not isinstance(model.graph.initializers["w"].const_value, ir.ExternalTensor)
    x = np.ones((1, 131), np.float32)
    np.testing.assert_array_equal(run(open_session(copies[1]), {"x": x})[0], x @ v @ w)
    np.testing.assert_array_equal(copies[0].graph.initializers["w"].const_value.numpy(), w)
    del store
    assert file.exists()
    del copies
    gc.collect()
    assert not file.parent.exists()


def test_the_weights_of_a_branch_are_stored_too():
    proto = parse("""g (bool c, float[1, 131] x) => (float[1, 131] y) {
        y = If(c) <then_branch = t () => (float[1, 131] p) { p = MatMul(x, w) },
                   else_branch = e () => (float[1, 131] q) { q = Neg(x) }> }""")
    w = np.random.default_rng(0).integers(-3, 3, (131, 131)).astype(np.float32)
    proto.graph.node[0].attribute[0].g.initializer.append(numpy_helper.from_array(w, "w"))
    copy = WeightStore().copy_of(load_model(proto))

    (stored,) = (v.const_value for graph in copy.graphs() for v in graph.initializers.values())
    assert isinstance(stored, ir.ExternalTensor)
    feeds = {"c": np.array(True), "x": np.ones((1, 131), np.float32)}
    np.testing.assert_array_equal(run(open_session(copy), feeds)[0], feeds["x"] @ w)
