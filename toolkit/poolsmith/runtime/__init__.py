"""The operator library, and sessions, timing and profiles of onnxruntime."""
