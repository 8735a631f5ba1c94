"""Lowers a whole model to opset 18."""

import onnx_ir as ir


def lower_opset(model: ir.Model) -> ir.Model | None:
    return None
