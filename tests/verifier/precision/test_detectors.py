"""Scores that share their codes with boxes, and rows whose order hangs on their last bits."""

import numpy as np
import pytest

from poolsmith import verify
from poolsmith.verifier import describe
from tests.verifier.models import build, normal
from tests.verifier.precision.copies import converted, judged

HEADS = "p = MatMul(x, wb) q = Sigmoid(p) boxes = Mul(q, side) r = MatMul(x, ws) s = Sigmoid(r)"
WEIGHTS = {"wb": normal(16, 4), "ws": normal(16, 3, seed=1), "w": normal(16, 7, seed=2)}
JOINS = {
    "last": (f"{HEADS} y = Concat<axis = -1>(boxes, s)", "y"),
    "inside": (f"{HEADS} joined = Concat<axis = -1>(boxes, s) y = Transpose(joined)", "joined"),
    "by channel": ("p = MatMul(x, w) q = Sigmoid(p) y = Mul(q, sides)", "y"),
}


def detector(nodes, side):
    sides = np.array([side] * 4 + [1] * 3, np.float32)
    text = f"g (float[1, 200, 16] x) => (float[a, b, c] y) {{ {nodes} }}"
    return build(text, side=np.float32(side), sides=sides, **WEIGHTS)


@pytest.mark.parametrize("kind", ["qdq", "qoperator"])
@pytest.mark.parametrize("join", JOINS)
def test_scores_that_collapse_beside_pixels(join, kind):
    nodes, tensor = JOINS[join]
    in_pixels, in_shares = detector(nodes, 640), detector(nodes, 1)
    mismatch = judged(in_pixels, converted(in_pixels, kind), kind).mismatch
    assert (mismatch.tensor, "collapses to one code" in mismatch.blame) == (tensor, True)
    assert judged(in_shares, converted(in_shares, kind), kind).equal


@pytest.mark.parametrize(("step", "is_sound"), [(1 / 255, True), (2.5, False)])
def test_a_whole_tensor_of_low_scores(step, is_sound):
    """A picture of nothing has no score that would get a code of its own."""

    def model(last):
        text = f"g (float[8, 20] x) => (float[8, 20] y) {{ t = Sub(x, far) {last} }}"
        return build(text, far=np.float32(9), step=np.float32(step))

    copy = model("s = Sigmoid(t) c = QuantizeLinear(s, step) y = DequantizeLinear(c, step)")
    result = verify(model("y = Sigmoid(t)"), copy, precision="int8", inputs=normal(8, 20))
    assert result.equal == is_sound, describe(result)


def best_of(batch, first="t = Identity(logits)"):
    text = f"""g (float[{batch}, 400] logits, float[{batch}, 400, 4] all)
        => (float[{batch}, 100] scores, float[{batch}, 100, 4] boxes) {{
        {first} s = Sigmoid(t) scores, at = TopK(s, k) rows = Unsqueeze(at, last)
        boxes = GatherND<batch_dims = 1>(all, rows) }}"""
    return build(text, k=[100], last=[-1])


def candidates(batch):
    return {"logits": normal(batch, 400), "all": normal(batch, 400, 4, seed=1, scale=100)}


@pytest.mark.parametrize("batch", [1, 3])
def test_rows_are_matched_before_they_are_measured(batch):
    model = best_of(batch)
    result = verify(
        model,
        best_of(batch, "h = Cast<to = 16>(logits) t = Cast<to = 1>(h)"),
        precision="bfloat16",
        inputs=candidates(batch),
    )
    assert result.equal
    assert all(output.snr_db > 60 for output in result.outputs)
    assert f"of {100 * batch} rows, " in result.outputs[1].order
    assert ("in another order" in describe(result), "poor" in describe(result)) == (True, False)


def suppressed(threshold):
    text = """g (float[1, 60, 4] all, float[1, 1, 60] scores) => (float[n, 4] boxes) {
        kept = NonMaxSuppression(all, scores, most, overlap, least)
        at = Gather<axis = 1>(kept, two) flat = Squeeze(all, zero) boxes = Gather(flat, at) }"""
    limits = {"overlap": np.float32([1]), "least": np.float32([threshold])}
    return build(text, most=[60], two=2, zero=[0], **limits)


@pytest.mark.parametrize(("threshold", "is_like"), [(30.5, True), (50, False)])
def test_a_row_more_or_less_after_nms(threshold, is_like):
    scores = np.arange(60, dtype=np.float32).reshape(1, 1, 60)
    inputs = {"all": normal(1, 60, 4, scale=100), "scores": scores}
    a, b = suppressed(29.5), suppressed(threshold)
    result = verify(a, b, precision="float16", inputs=inputs)
    assert (result.outputs[0].order == "of 30 rows, 1 with no match") == is_like
    assert not verify(a, b, inputs=inputs, min_cosine=0.5)


def test_another_order_fails_the_default_tolerance_and_is_called_that():
    def model(last):
        text = f"g (float[1, 40] x) => (float[1, 8] y) {{ top, at = TopK(x, k) y = {last} }}"
        return build(text, k=[8], order=[1, 0, 2, 3, 4, 5, 6, 7])

    result = verify(model("Identity(top)"), model("Gather<axis = 1>(top, order)"))
    assert (result.exit_code, "2 in another order" in describe(result)) == (1, True)
