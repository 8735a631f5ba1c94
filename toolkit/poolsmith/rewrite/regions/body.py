"""A region's stock body: the source's own nodes, which onnxruntime then fuses as it always did."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import onnx_ir as ir

from poolsmith.graph.traversal import DOMAIN
from poolsmith.rewrite.regions.growth import Region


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
        return wiring, tuple(map(numbers.get, region.outputs))

    def function(self, name: str, opset: int) -> ir.Function:
        region = self.region
        twins = {value: ir.Value(name=f"x{index}") for index, value in enumerate(region.inputs)}
        inputs, nodes = list(twins.values()), []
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
            nodes.append(twin)
        imports = {"": opset} | {node.domain: 1 for node in nodes if node.domain}
        outputs = [twins[value] for value in region.outputs]
        graph = ir.Graph(inputs, outputs, nodes=nodes, opset_imports=imports)
        program = ir.Attr("program", ir.AttributeType.UNDEFINED, None)
        return ir.Function(DOMAIN, name, graph=graph, attributes=[program])


def _attributes(node: ir.Node) -> list[ir.Attr]:
    """In a function, onnxruntime crashes on its own normalisations unless these two are stated."""
    is_own = node.op_type in ("LayerNormalization", "SimplifiedLayerNormalization")
    defaults = [ir.AttrInt64("axis", -1), ir.AttrInt64("stash_type", 1)] if is_own else []
    return [*(d for d in defaults if d.name not in node.attributes), *node.attributes.values()]


def _attribute_bytes(node: ir.Node) -> tuple[bytes, ...]:
    protos = map(ir.serde.serialize_attribute, node.attributes.values())
    return tuple(proto.SerializeToString() for proto in protos)
