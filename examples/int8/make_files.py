"""Writes files to try int8 on: encoder.onnx, its quantised copy encoder.int8.onnx, and samples/."""

import logging
from pathlib import Path

import numpy as np
import onnx
from onnxruntime.quantization import QuantType, quantize_dynamic

WIDTH, TOKENS, SAMPLES = 512, 64, 30
ENCODER = f"""
<ir_version: 10, opset_import: ["" : 18]>
encoder (float[{TOKENS}, {WIDTH}] features) => (float[{TOKENS}, {WIDTH}] embedding) {{
   [first] projected = MatMul(features, first_weights)
   hidden = Relu(projected)
   [second] embedding = MatMul(hidden, second_weights)
}}
"""


def main() -> None:
    rng = np.random.default_rng(0)
    model = onnx.parser.parse_model(ENCODER)
    for name in ("first_weights", "second_weights"):
        weights = rng.standard_normal((WIDTH, WIDTH), np.float32) / WIDTH**0.5
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    onnx.save(model, "encoder.onnx")

    logging.disable(logging.WARNING)  # The quantiser advises steps that this model does not need.
    quantize_dynamic("encoder.onnx", "encoder.int8.onnx", weight_type=QuantType.QUInt8)

    Path("samples").mkdir(exist_ok=True)
    for index in range(SAMPLES):
        np.save(f"samples/{index}.npy", rng.standard_normal((TOKENS, WIDTH), np.float32))


if __name__ == "__main__":
    main()
