"""What defines one of our operators, and the builder that its stock body is written with."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from onnx_ir import DataType

from poolsmith.graph.builder import Builder
from poolsmith.graph.traversal import DOMAIN
from poolsmith.specs import Array

DOMAIN_VERSION = 1

FLOAT32 = frozenset({DataType.FLOAT})
FLOATS = FLOAT32 | {DataType.FLOAT16, DataType.DOUBLE}
BYTES = frozenset({DataType.INT8, DataType.UINT8})
INTEGERS = frozenset({DataType.INT32, DataType.INT64, DataType.UINT32, DataType.UINT64})
BOOL = frozenset({DataType.BOOL})

WINDOW_ATTRIBUTES = ("kernel_shape", "strides", "dilations", "pads", "auto_pad", "ceil_mode")
AVERAGE_ATTRIBUTES = (*WINDOW_ATTRIBUTES, "count_include_pad", "clip_kernel")


class Body(Builder):
    """The builder of a function, whose nodes can refer to the caller's attributes."""

    def __init__(self, opset: int, attributes: Sequence[str]) -> None:
        super().__init__(opset)
        self.attributes = attributes

    def inherited(self, op_type: str) -> dict[str, ir.Attr]:
        """References to each of the caller's attributes that `op_type` has in this opset."""
        schema: Mapping[str, Any] = onnx.defs.get_schema(op_type, self.opset).attributes
        return {
            name: ir.RefAttr(name, name, ir.AttributeType(int(schema[name].type)))
            for name in self.attributes
            if name in schema
        }

    def stock(self, op_type: str, x: ir.Value, **attributes: Any) -> ir.Value:
        """A pool or a reduction with the caller's attributes, `axes` where the opset wants it."""
        inputs = [x]
        if "axes" in self.attributes and len(onnx.defs.get_schema(op_type, self.opset).inputs) > 1:
            axes = ir.RefAttr("value_ints", "axes", ir.AttributeType.INTS)
            inputs.append(self.op("Constant", value_ints=axes))
        return self.op(op_type, *inputs, **self.inherited(op_type), **attributes)


@dataclass(frozen=True)
class Operator:
    """One operator of our domain."""

    name: str
    types: frozenset[DataType]
    """The element types that the first input may have."""
    attributes: tuple[str, ...]
    body: Callable[..., ir.Value | Sequence[ir.Value]]
    """`(Body, *inputs) -> outputs` in stock operators, for a runtime without the library."""
    reference: Callable[..., Array | tuple[Array, ...]]
    """`(attributes, *inputs) -> outputs` in NumPy. Floats come back as float64."""
    inputs: tuple[str, ...] = ("x",)
    outputs: tuple[str, ...] = ("y",)
    output_types: tuple[DataType, ...] = ()
    """Only where the library's signature leaves them open."""

    def function(self, opset: int, given: Collection[str] | None = None) -> ir.Function:
        """The model-local function that onnxruntime inlines when the library is absent.

        It takes only the attributes that its calls have `given`, or else all.
        """
        body = Body(opset, [name for name in self.attributes if given is None or name in given])
        inputs = [ir.Value(name=name) for name in self.inputs]
        results = self.body(body, *inputs)
        outputs = [results] if isinstance(results, ir.Value) else list(results)
        for value, name in zip(outputs, self.outputs, strict=True):
            value.name = name
        imports = {"": opset} | {node.domain: 1 for node in body.nodes if node.domain}
        graph = ir.Graph(inputs, outputs, nodes=body.nodes, opset_imports=imports)
        declared = [ir.Attr(name, ir.AttributeType.UNDEFINED, None) for name in body.attributes]
        return ir.Function(DOMAIN, self.name, graph=graph, attributes=declared)

    def evaluate(self, attributes: Mapping[str, Any], *inputs: Array) -> tuple[Array, ...]:
        """The right outputs for these inputs."""
        with np.errstate(all="ignore"):
            results = self.reference(attributes, *inputs)
        return results if isinstance(results, tuple) else (np.asarray(results),)
