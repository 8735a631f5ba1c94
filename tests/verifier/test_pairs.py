"""Pairs of models, most rebuilt from public bug reports, each with its verdict and its blame."""

import json
from pathlib import Path

import pytest

from poolsmith import verify
from poolsmith.verifier import describe

PAIRS = Path(__file__).parents[1] / "data" / "pairs"
CASES = {case["name"]: case for case in json.loads((PAIRS / "index.json").read_text())}

ALSO_SAID = {
    "detections_reordered": ["in another order"],
    "embedding_rows_swapped": ["'embedding_table' differ", "aimed at row"],
    "float16_constant_clamped": ["'full_scale' is 32768.0 in A, 1e+04 in B"],
    "float16_conversion_faithful": ["loosened to 0.004, because B computes in float16"],
    "fusion_ignores_exponent": ["Pow -> ReduceMean", "into LayerNormalization"],
    "fusion_ignores_keepdims": ["into LayerNormalization"],
    "int8_scores_crushed": ["'class_scores' collapses to one code"],
    "mask_minus_infinity_empty_row": ["a fully masked row", "-inf in B"],
    "optimiser_cannot_load": ["FuseReluClip", "Relu -> Clip"],
    "softmax_opset_relabelled": ["opset: 11 in A, 13 in B"],
    "softmax_opset_upgraded": ["The opsets differ: 11 in A, 13 in B"],
    "stray_bfloat16_cast": ["B rounds to bfloat16"],
}


def models(name):
    return sorted(PAIRS.glob(f"{name}.[ab].onnx*"))


def options(name):
    flags = CASES[name].get("flags", [])
    given = zip(flags[::2], flags[1::2], strict=True)
    return {flag[2:].replace("-", "_"): float(x) if "min" in flag else x for flag, x in given}


def supplied(name, suffix=".npz"):
    return next(PAIRS.glob(name + suffix), None)


@pytest.mark.parametrize("name", CASES)
def test_verdict_and_blame(name):
    case = CASES[name]
    result = verify(*models(name), inputs=supplied(name), **options(name))
    text = describe(result)
    assert result.exit_code == (0 if case["expect"] == "same" else 1), text
    assert all(words in text for words in ALSO_SAID.get(name, ())), text
    assert not any(words in text for words in case.get("must_not_say", ())), text
    if case["blame"] and not (found := result.mismatch).node_b:
        assert any(words in result.summary for words in case["blame"]), text
    elif case["blame"]:
        blamed = {found.tensor, found.node_b.name, found.node_b.output, found.node_b.op}
        assert blamed & set(case["blame"]), text


@pytest.mark.parametrize("name", [name for name in CASES if supplied(name, ".witness.npz")])
def test_the_witness_shows_it_too(name):
    assert (
        verify(*models(name), inputs=supplied(name, ".witness.npz"), **options(name)).exit_code == 1
    )


@pytest.mark.parametrize("name", [name for name in CASES if CASES[name]["expect"] == "same"])
def test_the_same_either_way_and_on_generated_samples(name):
    a, b = models(name)
    results = [verify(a, b, seed=1, **options(name))]
    if not options(name):  # A copy in lower precision is no source of its own source.
        results.append(verify(b, a, inputs=supplied(name)))
    for result in results:
        assert result.equal, describe(result)


def test_a_large_mean_is_generated():
    mismatch = verify(*models("layernorm_one_pass_variance")).mismatch
    assert (mismatch.tensor, mismatch.sample) == ("row_variance", "a large mean in x [3,32]")
