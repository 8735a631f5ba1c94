"""Inputs and outputs that are no plain tensors, and models too large to be open together."""

import weakref

import pytest

from poolsmith import api, convert, verify
from poolsmith.runtime import sessions
from poolsmith.verifier import describe, model_under_test
from poolsmith.verifier.checks import turns
from poolsmith.verifier.model_under_test import ModelUnderTest
from tests.verifier.models import build, cnn, normal


def zip_map(pool):
    model = build(f"""g (float[n, 3, 4, 4] x) => (seq(map(int64, float)) y) {{
        pooled = {pool}(x) flat = Flatten(pooled) scores = Softmax(flat)
        y = ai.onnx.ml.ZipMap<classlabels_int64s = [0, 1, 2]>(scores) }}""")
    model.opset_import.add(domain="ai.onnx.ml", version=1)
    return model


def optional_input(pool, otherwise="Identity"):
    return build(f"""g (float[1, 2, 4, 4] x, optional(float[1, 2, 1, 1]) bias) => (float[] y) {{
        pooled = {pool}(x) given = OptionalHasElement(bias)
        y = If(given) <
            then_branch = t () => (float[] s) {{ v = OptionalGetElement(bias) s = Add(pooled, v) }},
            else_branch = e () => (float[] k) {{ k = {otherwise}(pooled) }}> }}""")


def sequences(pool):
    return build(f"""g (seq(float[1, 2, 4, 4]) x) => (seq(float[]) y, optional(float[]) z) {{
        all = ConcatFromSequence<axis = 0>(x) pooled = {pool}(all)
        y = SplitToSequence(pooled) z = Optional(pooled) }}""")


def squeeze_in_if(pool):
    text = f"""g (float[n, 4, t] x) => (float[] y) {{
        size = Shape<end = 1>(x) is_one = Equal(size, one)
        squeezed = If(is_one) <
            then_branch = t () => (float[4, t] d) {{ d = Squeeze(x, axis) }},
            else_branch = e () => (float[n, 4, t] k) {{ k = Identity(x) }}>
        scaled = Mul(squeezed, gain) pooled = {pool}(scaled) y = Neg(pooled) }}"""
    return build(text, one=[1], axis=[0], gain=normal(1, 1, 1))


@pytest.mark.parametrize("model", [zip_map, optional_input, sequences, squeeze_in_if])
def test_is_verified_and_its_fault_located(model):
    a = model("GlobalAveragePool")
    for result in (verify(a, convert(a)), verify(a)):
        assert (result.equal, result.notes) == (True, ()), describe(result)
    assert verify(a, model("GlobalMaxPool")).mismatch.tensor == "pooled"


def test_an_optional_input_is_also_left_out():
    a, b = (optional_input("GlobalMaxPool", op) for op in ("Identity", "Neg"))
    assert not verify(a, b)
    assert not verify(a, b, inputs={"x": normal(1, 2, 4, 4)})
    given = {"x": normal(1, 2, 4, 4), "bias": normal(1, 2, 1, 1)}
    assert "No sample reached the else branch" in verify(a, b, inputs=given).summary


def test_a_node_that_another_provider_gets_wrong(monkeypatch):
    def open_session(model, *, provider, **options):
        model = model.clone()
        for node in model.graph:
            if provider == "Other" and node.op_type == "Tanh":
                node.op_type = "Softsign"
        return sessions.open_session(model, **options)

    monkeypatch.setattr(model_under_test, "open_session", open_session)
    monkeypatch.setattr(api, "require_provider", len)
    assert verify(cnn(), cnn()).equal
    for b in (cnn(), None):
        result = verify(cnn(), b, provider="Other")
        assert (result.mismatch.tensor, result.notes) == (
            "t3",
            ("A ran on the CPU, and B on Other.",),
        )


@pytest.mark.parametrize("b", [cnn(), cnn(kernel=5), None])
def test_large_models_are_open_in_turn(monkeypatch, b):
    alive, counts, open_whole = weakref.WeakSet(), [], ModelUnderTest.open_whole

    def watched(self, **options):
        counts.append(len(alive))
        alive.add(runner := open_whole(self, **options))
        return runner

    usual = verify(cnn(), b)
    monkeypatch.setattr(ModelUnderTest, "open_whole", watched)
    monkeypatch.setattr(turns, "LARGE_BYTES", 0)
    assert verify(cnn(), b).summary == usual.summary
    assert counts == [0, 0]
