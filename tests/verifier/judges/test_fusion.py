"""Verdicts that depend on what onnxruntime fuses. Its QLinearAveragePool counts the overhang."""

import numpy as np

from poolsmith import verify
from tests.verifier.models import chain

WINDOW = "kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1, count_include_pad = 1"
POOL = f"d = DequantizeLinear(x, s, z) p = AveragePool<{WINDOW}>(d)"


def on_codes(*nodes):
    return chain(*nodes, x="uint8[1, 1, 4, 4]", y="uint8[]", s=np.float32(0.5), z=np.uint8(0))


FUSED = on_codes(POOL, "y = QuantizeLinear(p, s, z)")


def test_a_lost_fusion_that_changes_the_result_is_not_rounding():
    unfused = on_codes(POOL, "same = Abs(p) y = QuantizeLinear(same, s, z)")
    assert verify(FUSED, unfused).mismatch.blame == (
        "Stock onnxruntime is off in A, "
        "where it fuses DequantizeLinear -> AveragePool -> QuantizeLinear."
    )


def test_a_model_equals_what_onnxruntime_makes_of_it():
    result = verify(
        FUSED, on_codes(f"y = com.microsoft.QLinearAveragePool<{WINDOW}>(x, s, z, s, z)")
    )
    assert result.equal
    assert "differs inside" in result.notes[0]


def test_one_model_names_the_fusion_that_alters_its_codes():
    assert "fuses DequantizeLinear -> AveragePool -> QuantizeLinear" in verify(FUSED).mismatch.blame
