"""Sizes that follow from others, state from a first step, and samples to time."""

import numpy as np
import pytest

from poolsmith import PoolsmithError
from poolsmith.runtime.inputs import InputOptions, accepted_samples, timed_samples
from poolsmith.runtime.inputs.state import state_of
from poolsmith.runtime.sessions import open_session, run
from tests.runtime.inputs.stateful import accumulator, decoder, listener
from tests.runtime.inputs.test_inputs import loaded
from tests.verifier.models import build, chain, normal


def runner(model):
    session = open_session(model, library=False)
    return lambda feeds: run(session, feeds)


def accepted(model, skipped=None, **options):
    model, skipped = loaded(model), [] if skipped is None else skipped
    return list(accepted_samples(model, InputOptions(**options), runner(model), skipped))


def timed(model, **options):
    model = loaded(model)
    return list(timed_samples(model, InputOptions(**options), runner(model)))


def shapes(sample, *names):
    return tuple(sample.feeds[name].shape for name in names)


@pytest.mark.parametrize("cache", ["past", "s31", "?"])
@pytest.mark.parametrize("mask", ["total", "n", "?", '"past + n"', '"past + 1"'])
def test_a_mask_covers_the_cache_however_it_is_declared(mask, cache):
    skipped = []
    samples = accepted(decoder(mask, cache=cache), skipped)
    lengths = {(s.feeds["past_key"].shape[1], s.feeds["input_ids"].shape[1]) for s in samples}
    assert not skipped
    assert lengths >= {(0, 12), (12, 7), (5, 19), (37, 1)}


def test_the_state_is_the_first_steps_and_positions_go_on_from_there():
    samples = accepted(decoder())
    first = next(each for each in samples if "first step" in each.sample.label)
    assert np.array_equal(samples[0].feeds["past_key"], first.results[1])
    assert samples[0].feeds["position_ids"][0].tolist() == list(range(12, 19))


def test_a_sum_that_only_the_graph_tells():
    text = """g (float[1, p] prefix, float[1, t] text, float[1, all] weights) => (float[] y) {
        joined = Concat<axis = 1>(prefix, text) soft = Tanh(joined) y = Mul(soft, weights) }"""
    skipped = []
    sizes = {shapes(each, "prefix", "text") for each in accepted(build(text), skipped)}
    assert not skipped
    assert {np.sign(prefix[1] - text[1]) for prefix, text in sizes} == {-1, 0, 1}


def test_the_users_shapes_settle_the_cache():
    given = {"input_ids": (1, 1), "attention_mask": (1, 58)}
    (step,) = timed(decoder(), shapes=given)
    assert shapes(step, "past_key") == ((1, 57, 8),)


def test_a_decoder_is_timed_on_a_prompt_and_on_a_step():
    prompt, step = timed(decoder())
    assert shapes(prompt, "input_ids", "past_key") == ((1, 128), (1, 0, 8))
    assert shapes(step, "input_ids", "past_key") == ((1, 1), (1, 128, 8))
    assert step.feeds["attention_mask"].tolist() == [[1] * 129]


def test_a_voice_detector_is_timed_as_it_is_called():
    (only,) = timed(listener())
    assert shapes(only, "input", "state") == ((1, 512), (2, 1, 4))
    assert only.feeds["state"].any()
    assert only.sample.settings == "sr = 16000"


def test_a_voice_is_timed_at_full_length_and_its_usual_tempo():
    text = """g (float[b, t] x, int64[b] lengths, float[3] scales) => (float[] y) {
        tempo = Gather(scales, one) y = Mul(x, tempo) }"""
    assert timed(build(text, one=1))[0].sample.settings == "lengths = 128, scales = [1,1,1]"


def test_a_folder_is_timed_at_its_median_size_first(tmp_path):
    for number, length in enumerate([3, 90, 40, 41, 42, 7, 60]):
        np.save(tmp_path / f"{number}.npy", normal(length))
    samples = timed(chain("y = Abs(x)", x="float[n]"), inputs=tmp_path)
    assert [each.feeds["x"].size for each in samples] == [41, 3, 90]


def test_state_that_a_sample_leaves_out_is_empty():
    ids = np.zeros((2, 3), np.int64)
    given = {"input_ids": ids, "attention_mask": ids + 1, "position_ids": ids}
    assert shapes(accepted(decoder(), inputs=given)[0], "past_key") == ((2, 0, 8),)


def test_no_trial_takes_more_than_its_share_of_memory():
    nodes = "k = Transpose<perm = [0, 2, 1]>(x) s = MatMul(x, k) y = Softmax(s)"
    model, lengths, skipped = loaded(chain(nodes, x="float[b, t, 4]")), [], []

    def reject(feeds):
        lengths.append(feeds["x"].shape[1])
        raise PoolsmithError("no")

    with pytest.raises(PoolsmithError, match="rejected every"):
        list(accepted_samples(model, InputOptions(), reject, skipped))
    assert max(lengths) == 512
    assert "a trial may take 512" in skipped[-1].reason


@pytest.mark.parametrize(
    ("into", "out"),
    [
        ("h0", "hn"),
        ("in_cache0", "out_cache0"),
        ("cached_key_0", "new_cached_key_0"),
        ("r1i", "r1o"),
        ("past_0", "present_0"),
        ("prev_sum", "next_sum"),
    ],
)
def test_state_is_paired_by_name(into, out):
    assert state_of(loaded(accumulator(into=into, out=out))) == {into: out}


def test_state_is_paired_through_a_recurrent_node():
    assert state_of(loaded(listener("u", "v"))) == {"u": "v"}


def test_data_is_no_state():
    text = """g (float[4] audio_in, float[4] mask_in) => (float[4] audio_out, float[4] mask_out) {
        audio_out = Abs(audio_in) mask_out = Abs(mask_in) }"""
    assert state_of(loaded(build(text))) == state_of(loaded(accumulator())) == {}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("present_key", "takes OUTPUT:INPUT"),
        ("z:past_key", "no output 'z'"),
        ("present_key:z", "no input 'z'"),
        ("logits:past_key", r"is float \[b,n,40\], but input 'past_key' takes float \[b,past,8\]"),
    ],
)
def test_bad_pairs(given, message):
    with pytest.raises(PoolsmithError, match=message):
        state_of(loaded(decoder()), [given])
