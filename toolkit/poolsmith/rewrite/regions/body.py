"""A region's stock body: the source's own nodes, which onnxruntime then fuses as it always did.

Where float16 values cross the border as float32, the nodes compute in float32, as the kernel does.
A Cast back to float16 would make onnxruntime round what it did not round in the source.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import onnx_ir as ir

from poolsmith.graph.builder import Builder
from poolsmith.graph.traversal import DOMAIN
from poolsmith.rewrite.ort_quirks.float16 import is_round_trip
from poolsmith.rewrite.regions.growth import Region

_FLOAT, _HALF = ir.DataType.FLOAT, ir.DataType.FLOAT16


@dataclass(frozen=True)
class RegionBody:
    region: Region

    @property
    def output_count(self) -> int:
        return len(self.region.outputs)

    @cached_property
    def structure(self) -> Hashable:
        """Equal for regions that can share a function. Constants are inputs, so most layers can."""
        region = self.region
        values = (*region.inputs, *(value for node in region.nodes for value in node.outputs))
        numbers: dict[ir.Value | None, int] = {v: i for i, v in enumerate(values) if v.name}
        wiring = tuple(
            (
                node.op_identifier(),
                _attribute_bytes(node),
                *map(numbers.get, (*node.inputs, *node.outputs)),
            )
            for node in region.nodes
        )
        widening = bool(region.widened), frozenset(map(numbers.get, self._narrow_borders))
        rounded = frozenset(numbers.get(n.outputs[0]) for n in region.nodes if _rounds(n))
        return wiring, tuple(map(numbers.get, region.outputs)), widening, rounded

    @cached_property
    def _narrow_borders(self) -> set[ir.Value]:
        """The inputs and outputs that stay in float16 although the nodes compute in float32."""
        region = self.region
        borders = (*region.inputs, *region.outputs) if region.widened else ()
        return {value for value in borders if value.dtype is _HALF} - region.widened

    def function(self, name: str, opset: int) -> ir.Function:
        region = self.region
        body = Builder(opset)

        def cast(value: ir.Value, twin: ir.Value, to: ir.DataType) -> ir.Value:
            return body.op("Cast", twin, to=int(to)) if value in self._narrow_borders else twin

        inputs = [ir.Value(name=f"x{index}") for index in range(len(region.inputs))]
        twins = {v: cast(v, x, _FLOAT) for v, x in zip(region.inputs, inputs, strict=True)}
        for node in region.nodes:
            for value in node.outputs:
                twins[value] = ir.Value(name=f"t{len(twins)}" if value.name else "")
            twin = ir.Node(
                node.domain,
                node.op_type,
                [value and twins[value] for value in node.inputs],
                _attributes(node),
                outputs=[twins[value] for value in node.outputs],
            )
            body.add(twin)
            if region.widened and node.outputs[0].dtype is _HALF:
                twins[node.outputs[0]] = _in_float32(body, node, twin)
        imports = {"": opset} | {node.domain: 1 for node in body.nodes if node.domain}
        outputs = [cast(value, twins[value], _HALF) for value in region.outputs]
        graph = ir.Graph(inputs, outputs, nodes=body.nodes, opset_imports=imports)
        program = ir.Attr("program", ir.AttributeType.UNDEFINED, None)
        return ir.Function(DOMAIN, name, graph=graph, attributes=[program])


def _in_float32(body: Builder, node: ir.Node, twin: ir.Node) -> ir.Value:
    """Only these two name their result's type. The others follow their inputs."""
    if node.op_type == "Cast" and not _rounds(node):
        twin.attributes.add(ir.AttrInt64("to", int(_FLOAT)))
    elif node.op_type in ("Cast", "ConstantOfShape"):
        return body.op("Cast", twin.outputs[0], to=int(_FLOAT))
    return twin.outputs[0]


def _rounds(node: ir.Node) -> bool:
    return node.op_type == "Cast" and is_round_trip(node)


def _attributes(node: ir.Node) -> list[ir.Attr]:
    """In a function, onnxruntime crashes on its own normalisations unless these two are stated."""
    is_own = node.op_type in ("LayerNormalization", "SimplifiedLayerNormalization")
    defaults = [ir.AttrInt64("axis", -1), ir.AttrInt64("stash_type", 1)] if is_own else []
    return [*(d for d in defaults if d.name not in node.attributes), *node.attributes.values()]


def _attribute_bytes(node: ir.Node) -> tuple[bytes, ...]:
    protos = map(ir.serde.serialize_attribute, node.attributes.values())
    return tuple(proto.SerializeToString() for proto in protos)
