"""Neither all tensors nor external weights are ever held."""

import tracemalloc
import weakref

import numpy as np
import onnx

from poolsmith import verify
from poolsmith.verifier import walk
from tests.verifier.models import chain, normal


def test_tensors_are_let_go_along_the_way(monkeypatch):
    depth, alive, most = 40, weakref.WeakValueDictionary(), []

    def watched(*args, stream=walk.stream, **options):
        for value, tensor in stream(*args, **options):
            alive[value] = tensor
            most.append(len(alive))
            yield value, tensor

    def deep(last):
        steps = (f"t{index + 1} = Sin(t{index})" for index in range(depth))
        return chain("t0 = Abs(x)", *steps, f"y = {last}(t{depth})", x="float[1024]")

    monkeypatch.setattr(walk, "_CHUNK_BYTES", 3 * 4096)
    monkeypatch.setattr(walk, "stream", watched)
    b = deep("Cos")
    b.graph.node[0].op_type = "Relu"
    assert verify(deep("Sin"), b).mismatch.tensor == "t0"
    assert len(most) > depth
    assert max(most) <= 6


def test_external_weights_stay_on_disk(tmp_path):
    weights = normal(2048, 2048)
    for name, gain in (("a", 1), ("b", 2)):
        nodes = "t = Mul(x, gain) y = MatMul(t, w)"
        model = chain(nodes, x="float[1, 2048]", w=weights, gain=np.float32(gain))
        onnx.save(model, tmp_path / f"{name}.onnx", save_as_external_data=True, location=name)
    tracemalloc.start()
    result = verify(tmp_path / "a.onnx", tmp_path / "b.onnx")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.mismatch.tensor == "t"
    assert peak < weights.nbytes / 2
