"""Recorded outputs, reference functions, measures and the limits on them."""

import json
import sys
import tracemalloc
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

from poolsmith import PoolsmithError, verify
from poolsmith.verifier import describe
from tests.runtime.inputs.test_files import save_data_set
from tests.verifier.models import build, chain, cnn, normal

W = normal(6, 5)
DENSE = chain("y = MatMul(x, w)", x="float[n, 6]", w=W)
TWO = build(
    "g (float[3] p, float[3] q) => (float[3] s, float[3] d) { s = Add(p, q) d = Sub(p, q) }"
)
XS = [normal(4, 6, seed=seed, scale=1) for seed in range(4)]
SAMPLES = [{"x": x} for x in XS]


def folder_of(path, arrays):
    path.mkdir()
    for name, array in arrays.items():
        np.save(path / name, array)
    return path


def test_recordings_in_float64_pair_by_order():
    recorded = [x.astype(np.float64) @ W for x in XS]
    assert verify(DENSE, inputs=SAMPLES, expected=recorded).equal
    result = verify(DENSE, inputs=SAMPLES, expected=[*recorded[:2], *recorded[:1:-1]])
    assert (result.exit_code, result.pass_rate) == (1, 0.5)
    assert result.mismatch.sample == "supplied sample 3"
    assert "the reference gives" in describe(result)


def test_folders_pair_by_file_name(tmp_path):
    inputs = folder_of(tmp_path / "in", dict(zip("abc", XS, strict=False)))
    outputs = folder_of(tmp_path / "out", {"b": XS[1] @ W * 1.01, "c": XS[2] @ W})
    with pytest.raises(PoolsmithError, match=r"a\.npy has no expected outputs"):
        verify(DENSE, inputs=inputs, expected=outputs)
    (outputs / "a.json").write_text(json.dumps({"y": (XS[0] @ W).tolist()}))
    result = verify(DENSE, inputs=inputs, expected=outputs)
    assert (result.samples_passed, result.worst_sample) == (2, str(inputs / "b.npy"))
    assert result.outputs[0].snr_db == pytest.approx(40.09, abs=0.01)


def test_a_model_zoo_folder_brings_its_outputs(tmp_path):
    p, q = normal(3), normal(3, seed=1)
    save_data_set(tmp_path / "test_data_set_0", input=[p, q], output=[p + q, p - q])
    assert "agrees with the reference" in verify(TWO, inputs=tmp_path).summary
    save_data_set(tmp_path / "test_data_set_1", input=[q, p], output=[p + q, p - q])
    assert verify(TWO, inputs=tmp_path).mismatch.tensor == "d"
    assert verify(TWO, TWO, inputs=tmp_path).equal


def test_recordings_under_other_names_or_of_some_outputs():
    feeds = {"p": normal(3), "q": normal(3, seed=1)}
    renamed = {"sum": feeds["p"] + feeds["q"], "gap": feeds["p"] - feeds["q"]}
    with pytest.raises(PoolsmithError, match="--by-position"):
        verify(TWO, inputs=feeds, expected=renamed)
    assert verify(TWO, inputs=feeds, expected=renamed, by_position=True).equal
    result = verify(TWO, inputs=feeds, expected={"d": renamed["gap"], "loss": 0.0})
    assert result.equal
    assert ["'loss'" in result.notes[0], "'s'" in result.notes[1]] == [True, True]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"expected": XS[0]}, "needs the --inputs"),
        ({"inputs": SAMPLES, "expected": XS[:3]}, "inputs number 4, and those of outputs 3"),
        ({"inputs": []}, "no samples"),
        ({"b": DENSE, "inputs": SAMPLES, "expected": XS}, "one thing"),
        ({"precision": "int8"}, "needs a second model"),
        ({"b": DENSE, "precision": "int3"}, "one of float16, bfloat16, int8"),
        ({"b": DENSE, "min_top1": 99}, "from 0 to 1"),
        ({"b": DENSE, "min_cosine": 2}, "from -1 to 1"),
        ({"b": DENSE, "provider": "NoSuchProvider"}, "not available"),
    ],
)
def test_bad_usage(options, message):
    with pytest.raises(PoolsmithError, match=message):
        verify(DENSE, **options)


def test_a_function_takes_inputs_by_name_or_in_order():
    assert verify(TWO, reference=lambda q, p: {"d": p - q, "s": p + q}).equal
    assert verify(TWO, reference=lambda one, other: (one + other, one - other)).equal
    assert verify(TWO, reference=lambda p, q: (p + q, q - p)).mismatch.tensor == "d"


def test_a_function_is_tried_on_the_edges_too():
    def softmax(x):
        shares = np.exp(x - x.max(-1, keepdims=True))
        return shares / shares.sum(-1, keepdims=True)

    naive = chain("e = Exp(x) s = ReduceSum(e, last) y = Div(e, s)", last=[-1])
    assert verify(naive, reference=softmax).mismatch.sample.startswith("large values")
    assert verify(chain("y = Softmax(x)"), reference=softmax).equal


def test_a_pytorch_module_gets_tensors(monkeypatch):
    class Tensor:
        def __init__(self, array):
            self.array = array

        def detach(self):
            return SimpleNamespace(cpu=lambda: self.array)

    class Module:
        def __call__(self, *args, **kwargs):
            return self.forward(*args, **kwargs)

        def forward(self, features):
            return Tensor(features.array @ W)

    torch = SimpleNamespace(
        nn=SimpleNamespace(Module=Module), from_numpy=Tensor, no_grad=nullcontext
    )
    monkeypatch.setitem(sys.modules, "torch", torch)
    assert verify(DENSE, reference=Module()).equal
    assert verify(DENSE, reference=Module().forward).equal


NOISY_W = W + normal(6, 5, seed=9, scale=0.1)
NOISY = chain("y = MatMul(x, w)", x="float[n, 6]", w=NOISY_W)


def test_the_measures_are_those_of_the_worst_sample():
    ones, others = ([x.astype(float) @ w for x in XS] for w in (W, NOISY_W))
    pairs = [(a.ravel(), b.ravel()) for a, b in zip(ones, others, strict=True)]
    norm = np.linalg.norm
    snrs = [20 * np.log10(norm(a) / norm(a - b)) for a, b in pairs]
    result = verify(DENSE, NOISY, inputs=SAMPLES)
    (output,) = result.to_dict()["outputs"]
    assert output["snr_db"] == pytest.approx(min(snrs), abs=1e-3)
    assert output["cosine"] == pytest.approx(min(a @ b / norm(a) / norm(b) for a, b in pairs))
    assert 0 < output["top1"] == np.mean(np.argmax(ones, -1) == np.argmax(others, -1)) < 1
    assert result.worst_sample == f"supplied sample {np.argmin(snrs) + 1}"


@pytest.mark.parametrize("measure", ["cosine", "snr_db", "top1"])
def test_a_limit_takes_the_place_of_the_tolerance(measure):
    found = getattr(verify(DENSE, NOISY, inputs=SAMPLES).outputs[0], measure)
    option = f"min_{measure.removesuffix('_db')}"
    assert verify(DENSE, NOISY, inputs=SAMPLES, **{option: found - 1e-3}).equal
    result = verify(DENSE, NOISY, inputs=SAMPLES, **{option: found + 1e-3})
    assert (result.exit_code, "below" in describe(result)) == (1, True)
    assert 0 < result.pass_rate < 1


def test_no_limit_lets_nan_pass():
    assert not verify(chain("y = Abs(x)"), chain("y = Sqrt(x)"), min_cosine=-1)


def test_a_feature_map_has_no_top1():
    assert verify(chain("y = Abs(x)"), chain("y = Abs(x)")).outputs[0].top1 is None


def test_models_whose_names_differ():
    def renamed(op):
        return build(f"g (float[3] q, float[3] k) => (float[3] d, float[3] e) {{ p = Identity(q) d = Add(p, k) e = {op} }}")  # fmt: skip # noqa: E501

    assert "--by-position" in verify(TWO, renamed("Sub(p, k)")).notes[0]
    assert verify(TWO, renamed("Sub(p, k)"), by_position=True).equal
    assert verify(TWO, renamed("Sub(k, p)"), by_position=True).mismatch.tensor == "d"


def test_every_layer_that_differs():
    result = verify(cnn(), cnn(kernel=5, count_include_pad=1), all_layers=True)
    assert [layer.tensor for layer in result.layers] == ["peak", "smooth"]
    assert "count_include_pad" in describe(result)


def test_memory_does_not_grow_with_the_samples(tmp_path):
    model, x = chain("y = Abs(x)", x="float[50000]"), normal(50000)
    onnx.save(model, tmp_path / "m.onnx")
    peaks = []
    for count in (3, 40):
        inputs = folder_of(tmp_path / str(count), {str(n): x + n for n in range(count)})
        tracemalloc.start()
        assert verify(model, model, inputs=inputs).samples_passed == count
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 3 * x.nbytes
