"""How a result reads."""

import numpy as np

from poolsmith import convert, verify
from poolsmith.verifier import describe
from poolsmith.verifier.explain.text import decibels
from tests.runtime.inputs.stateful import decoder as cached_decoder
from tests.verifier.judges.test_regions import quantized_layers
from tests.verifier.models import build, chain, cnn


def test_printing_a_result_gives_the_commands_text():
    b = cnn(kernel=5)
    b.graph.node[1].name = "peak\x1b[2J"
    result = verify(cnn(), b)
    assert str(result) == describe(result)
    assert "  in B     MaxPool 'peak\\x1b[2J'" in str(result).splitlines()
    assert "text" not in result.to_dict()


def test_the_main_output_comes_before_a_cache_that_is_folded():
    def decoder(gain):
        names = [f"present{layer}_{part}" for layer in range(30) for part in ("key", "value")]
        nodes = [f"{name} = Mul(x, {'gain' if '7_k' in name else 'one'})" for name in names]
        outputs = ", ".join(f"float[4] {name}" for name in (*names, "logits"))
        text = f"g (float[4] x) => ({outputs}) {{ {' '.join(nodes)} logits = Abs(x) }}"
        return build(text, one=np.float32(1), gain=np.float32(gain))

    rows = [line for line in str(verify(decoder(1), decoder(2))).splitlines() if "cosine" in line]
    assert [row.partition(":")[0].strip() for row in rows] == [
        "output   'logits'",
        "the worst of 30 like 'present*_key' is 'present7_key'",
        "the worst of 30 like 'present*_value' is 'present0_value'",
    ]


def test_codes_that_last_bits_have_moved():
    def model(third):
        nodes = f"t = {third} q = QuantizeLinear(t, step) y = DequantizeLinear(q, step)"
        constants = {"three": np.float32(3), "third": np.float32(1 / 3), "step": np.float32(0.01)}
        return chain(nodes, x="float[200]", **constants)

    halfway = (np.arange(200, dtype=np.float32) + 0.5) * np.float32(0.03)
    result = verify(model("Div(x, three)"), model("Mul(x, third)"), inputs=halfway)
    assert result.equal
    assert "Last bits moved some quantised codes" in result.summary
    assert f"cosine is {result.outputs[0].cosine:.6f}" in result.summary


def test_no_kernel_is_unnamed_and_no_zero_is_negative():
    sites = verify(quantized_layers(), convert(quantized_layers())).sites
    assert all("/" in site.kernel for site in sites)
    assert decibels(-0.01) == "0.0 dB"


def test_only_signed_numbers_are_called_negative():
    assert any("all-negative" in label for label in verify(cnn(), cnn()).samples)
    of_tokens = verify(cached_decoder(), cached_decoder()).samples
    assert not any("negative" in label or "signed" in label for label in of_tokens)
    assert len(set(of_tokens)) == len(of_tokens)
