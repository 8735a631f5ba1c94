"""Where onnxruntime deviates from the ONNX text, and what it fuses by itself."""
