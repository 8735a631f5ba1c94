"""A rewrite of your own: x ** 4 as two products, where onnxruntime would call pow() for each value.

In this folder: poolsmith optimize kurtosis.onnxtxt -o fast.onnx --pass fourth_power:rewrite
"""

from typing import Any

import onnx
from onnxscript import rewriter


def power(op: Any, x: Any) -> Any:
    return op.Pow(x, 4.0)


def products(op: Any, x: Any) -> Any:
    square = op.Mul(x, x)
    return op.Mul(square, square)


def rewrite(model: onnx.ModelProto) -> onnx.ModelProto:
    return rewriter.rewrite(model, [rewriter.RewriteRule(power, products)])
