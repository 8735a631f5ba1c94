"""Runs an optimised model with plain onnxruntime: poolsmith itself need not be installed.

usage: python run_model.py MODEL.onnx [LIBRARY]
"""

import sys

import numpy as np
import onnxruntime as ort


def main(model: str, library: str | None = None) -> None:
    options = ort.SessionOptions()
    if library:  # Without it the model still runs, on the stock operators that it carries.
        options.register_custom_ops_library(library)
    session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])

    feed = {}
    for index, value in enumerate(session.get_inputs()):
        shape = [size if isinstance(size, int) else 1 for size in value.shape]
        ramp = np.arange(np.prod(shape)) % (17 + index) / 32
        feed[value.name] = ramp.astype(np.float32).reshape(shape)

    for value, output in zip(session.get_outputs(), session.run(None, feed), strict=True):
        print(f"{value.name}: mean {output.mean(dtype=np.float64):.4f}")


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(*sys.argv[1:])
