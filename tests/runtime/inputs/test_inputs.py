"""Generated and supplied inputs."""

import pickle

import numpy as np
import pytest

from poolsmith import PoolsmithError, verify
from poolsmith.graph import infer_shapes, load_model
from poolsmith.runtime.inputs import InputOptions, accepted_samples, timed_samples
from tests.verifier.models import attention, build, chain, normal


def loaded(model):
    graph = load_model(model)
    infer_shapes(graph)
    return graph


def samples(model, **options):
    accepted = accepted_samples(loaded(model), InputOptions(**options), lambda _: None, [])
    return [feeds for _, feeds, _ in accepted]


def test_kinds_of_floats():
    signed, negative, unit, ties = (feeds["x"] for feeds in samples(chain("y = Abs(x)")))
    assert signed.min() < -1 < 1 < signed.max()
    assert negative.max() < 0
    assert 0 <= unit.min() < unit.max() < 1
    assert len(np.unique(ties)) <= 8


def test_the_seed_decides():
    first, again, other = (samples(attention(), seed=seed)[0]["ids"] for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_indices_stay_in_their_table_and_masks_have_padding():
    drawn = samples(attention())
    assert max(feeds["ids"].max() for feeds in drawn) == 49
    for feeds in drawn:
        assert feeds["ids"].min() >= 0
        assert feeds["ids"].shape == feeds["second"].shape
        assert all(set(row) == {0, 1} for row in feeds["second"].tolist())


def test_lengths_fit_their_sequence():
    text = "g (float[n, t] x, int64[n] k) => (float[] y) { y = ReverseSequence<batch_axis = 0, time_axis = 1>(x, k) }"  # noqa: E501
    for feeds in samples(build(text)):
        assert 1 <= feeds["k"].min() <= feeds["k"].max() <= feeds["x"].shape[1]


def test_axes_are_valid_and_distinct():
    text = "g (float[2, 3, 4] x, int64[2] axes) => (float[] y) { y = ReduceSum(x, axes) }"
    for feeds in samples(build(text)):
        assert len(set(feeds["axes"]) & {0, 1, 2}) == 2


def test_a_lone_divisor_stays_near_one():
    text = "g (float[4] x, float[1] speed) => (float[] y) { y = Div(x, speed) }"
    assert all(0.79 < feeds["speed"].item() < 1.26 for feeds in samples(build(text)))


def test_dynamic_sizes_vary():
    model = chain("y = Conv(x, w)", x="float[n, c, h, w]", w=normal(2, 5, 1, 1))
    batch, channels, height, width = np.array([feeds["x"].shape for feeds in samples(model)]).T
    assert set(batch) == {1, 2, 3}
    assert set(channels) == {5}
    assert set(height % 2) == {0, 1}
    assert height.min() > 1
    assert (height != width).any()


def test_a_size_that_is_a_sum_of_others():
    text = 'g (float[2, p] a, float[2, q] b, float[2, "p + q"] c) => (float[] y) { y = Abs(c) }'
    for feeds in samples(build(text)):
        assert feeds["c"].shape[1] == feeds["a"].shape[1] + feeds["b"].shape[1]


def test_shapes_and_ranges_override():
    for feeds in samples(attention(), shapes={"ids": (2, 9)}, ranges={"ids": (3, 5)}):
        assert feeds["second"].shape == (2, 9)
        assert set(feeds["ids"].flat) == {3, 4, 5}


def test_rejected_sizes_are_skipped_and_reported():
    model = chain("y = SpaceToDepth<blocksize = 2>(x)", x="float[n, 1, h, w]")
    result = verify(model, model)
    assert result.equal
    assert "[3,1,39,37]" in result.skipped[0].sample
    assert len({sample.partition(":")[2] for sample in result.samples}) == 3


def test_a_model_that_rejects_every_size():
    model = chain("y = Reshape(x, shape)", x="float[n]", shape=[1009])
    with pytest.raises(PoolsmithError, match="rejected every generated input"):
        verify(model, model)


def test_the_sample_for_timing_has_a_batch_of_one():
    assert next(timed_samples(loaded(attention()), InputOptions(), list)).feeds["ids"].shape == (
        1,
        128,
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shapes": {"z": (1,)}}, "no input 'z'; it takes 'ids', 'second'"),
        ({"shapes": {"ids": (1, 2, 3)}}, r"cannot be \[1,2,3\]; the model takes \[n,t\]"),
        ({"shapes": {"ids": (10**6, 10**6)}}, "more than the 1 GiB"),
        ({"ranges": {"z": (0, 1)}}, "no input 'z'"),
        ({"ranges": {"ids": (2, 1)}}, "cannot run from 2 to 1"),
        ({"ranges": {"ids": (0, 1e30)}}, "is int64, which cannot run"),
        ({"seed": -1}, "seed"),
        ({"atol": -1}, "atol"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(PoolsmithError, match=message):
        verify(attention(), attention(), **options)


def test_strings_must_be_supplied():
    model = chain("y = Identity(x)", x="string[2]", y="string[2]")
    with pytest.raises(PoolsmithError, match="cannot generate string"):
        verify(model, model)
    assert verify(model, model, inputs={"x": np.array(["a", "b"])}).equal


VECTOR = chain("y = Abs(x)", x="float[3]")


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"z": np.ones(3, np.float32)}, "no input 'z'; it takes 'x'"),
        ({}, "no array for input 'x'"),
        ({"x": np.ones(4, np.float32)}, r"shape \[4\], but the model takes \[3\]"),
        ({"x": np.ones(3, np.uint8)}, "is uint8, but the model takes float32"),
        ({"x": np.full(3, 1e300)}, "takes float32, which cannot hold 1e\\+300"),
    ],
)
def test_an_npz_that_does_not_fit(tmp_path, arrays, message):
    np.savez(tmp_path / "in.npz", **arrays)
    with pytest.raises(PoolsmithError, match=f"in.npz: .*{message}"):
        verify(VECTOR, VECTOR, inputs=tmp_path / "in.npz")


@pytest.mark.parametrize("content", [None, b"", b"PK\x03\x04cut short", pickle.dumps({"x": 1})])
def test_a_file_that_is_no_npz(tmp_path, content):
    if content is not None:
        (tmp_path / "in.npz").write_bytes(content)
    with pytest.raises(PoolsmithError, match=r"in\.npz"):
        verify(VECTOR, VECTOR, inputs=tmp_path / "in.npz")


class Tripwire:
    def __reduce__(self):
        return pytest.fail, ("the file was unpickled",)


def test_an_npz_is_never_unpickled(tmp_path):
    np.savez(tmp_path / "in.npz", x=np.array([Tripwire()] * 3))
    with pytest.raises(PoolsmithError, match="plain arrays"):
        verify(VECTOR, VECTOR, inputs=tmp_path / "in.npz")


def test_supplied_inputs_in_another_byte_order():
    (feeds,) = samples(VECTOR, inputs={"x": np.array([1, 2, 3], ">f4")})
    assert feeds["x"].tobytes() == np.array([1, 2, 3], np.float32).tobytes()
