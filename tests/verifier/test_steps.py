"""Both models over many steps, each on its own state."""

import json

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from typer.testing import CliRunner

from poolsmith import PoolsmithError, verify
from poolsmith.cli import app
from poolsmith.verifier import describe
from tests.runtime.inputs.stateful import accumulator, decoder, listener

PROMPT = {"input_ids": [[3, 1, 4]], "attention_mask": [[1, 1, 1]], "position_ids": [[0, 1, 2]]}


def greedy(model, steps, forced=None):
    """A generation loop as a user writes it."""
    session = ort.InferenceSession(model.SerializeToString())
    ids, past, chosen = np.array(PROMPT["input_ids"]), np.zeros((1, 0, 8), np.float32), []
    for step in range(steps):
        total = past.shape[1] + ids.shape[1]
        feeds = {
            "input_ids": ids,
            "attention_mask": np.ones((1, total), np.int64),
            "position_ids": np.arange(past.shape[1], total)[None],
            "past_key": past,
        }
        logits, past = session.run(None, feeds)
        chosen.append(logits[0, -1].argmax())
        ids = np.array([[(forced or chosen)[step]]])
    return chosen


def test_the_share_of_tokens_is_that_of_a_plain_loop():
    a, b = decoder(), decoder(head_noise=0.1)
    of_a = greedy(a, 40)
    alike = np.equal(of_a, greedy(b, 40, of_a))
    assert 0.3 < alike.mean() < 0.95

    result = verify(a, b, inputs=PROMPT, steps=40, min_top1=alike.mean() - 0.01)
    assert result.equal, describe(result)
    assert result.drift.same_token == pytest.approx(alike.mean())
    assert result.drift.first_other_token == alike.argmin() + 1
    stricter = verify(a, b, inputs=PROMPT, steps=40, min_top1=alike.mean() + 0.01)
    assert f"they choose alike in {alike.mean():.1%} of the steps" in stricter.summary


@pytest.mark.parametrize("model", [decoder, listener])
def test_a_model_does_not_drift_from_itself(model):
    result = verify(model(), model(), steps=12)
    assert result.equal
    assert result.drift.snr_db == (np.inf,) * 12


def test_an_error_within_the_tolerance_that_adds_up():
    a, b = accumulator(), accumulator(decay=1 - 5e-5)
    assert verify(a, b, state={"sum": "total"}).equal
    result = verify(a, b, steps=300, state={"sum": "total"})
    assert "they drift apart" in result.summary
    assert result.drift.snr_db[-1] < result.drift.snr_db[5] - 20
    assert verify(a, b, steps=300, state={"sum": "total"}, min_snr=30).equal


def test_a_fault_that_only_a_late_state_shows_is_located():
    a, b = accumulator(), accumulator(most=5)
    options = {"inputs": {"x": np.ones(4, np.float32)}, "state": ["sum:total"]}
    assert verify(a, b, **options).exit_code == 3
    mismatch = verify(a, b, steps=40, **options).mismatch
    assert (mismatch.tensor, mismatch.sample) == ("y", "step 26, on A's state")


@pytest.mark.parametrize(
    ("b", "steps", "message"),
    [
        (accumulator(), 3, "--state OUTPUT:INPUT"),
        (None, 3, "second model"),
        (decoder(), 0, "from 1"),
    ],
)
def test_bad_options(b, steps, message):
    with pytest.raises(PoolsmithError, match=message):
        verify(accumulator(), b, steps=steps)


def test_the_command(tmp_path):
    onnx.save(accumulator(), path := str(tmp_path / "a.onnx"))
    arguments = ["verify", path, path, "--steps", "3", "--state", "sum:total"]
    assert "each on its own state: exact in step 1" in CliRunner().invoke(app, arguments).output
    document = json.loads(CliRunner().invoke(app, [*arguments, "--json"]).output)
    assert document["drift"]["snr_db"] == [None] * 3


def test_the_page_shows_the_drift_and_what_was_not_reached(tmp_path):
    options = {"steps": 2, "state": ["sum:total"], "inputs": {"x": np.ones(4, np.float32)}}
    verify(accumulator(), accumulator(most=5), report=tmp_path / "page.html", **options)
    page = (tmp_path / "page.html").read_text()
    assert "exact in step 2" in page
    assert "<li>the constant 5 of Min" in page
