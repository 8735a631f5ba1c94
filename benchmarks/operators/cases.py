"""A benchmark case, and the one-node models that spell it."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import onnx
import onnx_ir as ir

from poolsmith.operators import OPERATORS
from poolsmith.runtime.single_node import operator_model
from poolsmith.specs import Array

_PAGE = 4096


def aligned_like(array: Array, offset: int = 0) -> Array:
    """A copy that starts `offset` bytes into a page. onnxruntime's tensors start on cache lines."""
    room = np.empty(array.nbytes + _PAGE, np.uint8)
    start = (offset - room.ctypes.data) % _PAGE
    copy = room[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


@dataclass
class Case:
    name: str
    op: str
    shape: list[int]
    dtype: str
    attrs: dict[str, Any]
    axes: list[int] | None = None
    indices: bool = False
    quantization: list[float] | None = None
    """Input scale and zero point, then the output's."""
    transposed: bool = False
    """Channels last, which stock ONNX spells with a Transpose on each side."""
    output_distance: int = 0
    """From the input, in bytes modulo a page."""

    @classmethod
    def load(cls, path: Path) -> list[Self]:
        return [cls(**fields) for fields in json.loads(path.read_text(encoding="utf-8"))]

    @property
    def channels_last(self) -> bool:
        return self.transposed or bool(self.attrs.get("channels_last"))

    @property
    def reduced_axes(self) -> list[int]:
        """Of a reduction or a global pool."""
        return self.axes or [axis - self.channels_last for axis in range(2, len(self.shape))]

    @cached_property
    def x(self) -> Array:
        rng = np.random.default_rng(0)
        if np.dtype(self.dtype).kind == "f":
            return aligned_like(rng.standard_normal(self.shape, np.float32).astype(self.dtype))
        return aligned_like(rng.integers(0, 256, self.shape, np.uint8).view(self.dtype))

    @cached_property
    def read(self) -> Array:
        """As many bytes as any kernel has to read."""
        return self.x

    @cached_property
    def expected(self) -> tuple[Array, ...]:
        right = OPERATORS[self._operator].evaluate(self._attributes, self.x, *self._scales)
        return (right[0].astype(self.dtype), *right[1:])

    def is_right(self, outputs: list[Array]) -> bool:
        """Indices are left out: peers count them within a plane, ONNX across the tensor."""
        got, right = outputs[0].astype(np.float64), self.expected[0].astype(np.float64)
        slack = 1 if self.quantization else 4e-3 if self.dtype == "float16" else 1e-4
        scale = 1 if self.quantization else np.abs(right).max() * (self.x.dtype.kind == "f")
        return got.shape == right.shape and bool(np.abs(got - right).max() <= slack * scale)

    def native_model(self) -> onnx.ModelProto:
        """It has no function body, so only our kernel can run it."""
        model = operator_model(self._operator, self._attributes, self.x, *self._scales)
        for scale in reversed(self._scales):
            value = model.graph.inputs.pop()
            value.const_value = ir.tensor(scale, name=value.name)
            model.graph.register_initializer(value)
        return ir.to_proto(model)

    def stock_model(self, opset: int) -> onnx.ModelProto:
        x = ir.val("x", ir.DataType.from_numpy(self.x.dtype), ir.Shape(self.shape))
        arrays = [np.array(self.axes)] if self.axes else self._scales
        constants = [ir.val(f"c{i}", const_value=ir.tensor(c)) for i, c in enumerate(arrays)]
        outputs = [
            ir.val(name, ir.DataType.from_numpy(array.dtype), ir.Shape(array.shape))
            for name, array in zip(("y", "indices"), self.expected, strict=False)
        ]
        domain = "com.microsoft" if self.quantization else ""
        if self.transposed:
            nodes = [ir.node("Transpose", [x], {"perm": [0, 3, 1, 2]})]
            nodes.append(ir.node(self.op, nodes[0].outputs, self.attrs))
            back = {"perm": [0, 2, 3, 1]}
            nodes.append(ir.node("Transpose", nodes[1].outputs, back, outputs=outputs))
        else:
            nodes = [ir.node(self.op, [x, *constants], self.attrs, domain=domain, outputs=outputs)]
        imports = {"": opset, "com.microsoft": 1}
        graph = ir.Graph([x], outputs, nodes=nodes, initializers=constants, opset_imports=imports)
        return ir.to_proto(ir.Model(graph, ir_version=9))

    @property
    def _operator(self) -> str:
        return "MaxPoolWithIndices" if self.indices else "ChannelsLast" * self.transposed + self.op

    @property
    def _attributes(self) -> dict[str, Any]:
        return self.attrs | ({"axes": self.axes} if self.axes else {})

    @property
    def _scales(self) -> list[Array]:
        types = ["float32", self.dtype] * 2
        return list(map(np.array, self.quantization or [], types))
