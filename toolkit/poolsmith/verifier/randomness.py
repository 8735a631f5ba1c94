"""Nodes that draw random numbers."""

import onnx_ir as ir

_GENERATORS = frozenset(
    {"Bernoulli", "Multinomial"}
    | {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"}
)


def draws_random_numbers(node: ir.Node) -> bool:
    if node.op_type != "Dropout":
        return node.op_type in _GENERATORS and not node.domain
    if len(node.inputs) < 3 or node.inputs[2] is None:
        return False
    training = ir.convenience.get_const_tensor(node.inputs[2])
    return training is None or bool(training.numpy().any())


def pin_seeds(model: ir.Model) -> list[ir.Node]:
    """Seeds the random nodes in order, so that two models draw alike, and returns them."""
    graphs = (model.graph, *(function.graph for function in model.functions.values()))
    nodes = [node for graph in graphs for node in graph.all_nodes() if draws_random_numbers(node)]
    for seed, node in enumerate(nodes, start=1):
        if "seed" not in node.attributes:
            whole = node.op_type == "Dropout"
            node.attributes.add(
                ir.AttrInt64("seed", seed) if whole else ir.AttrFloat32("seed", seed)
            )
    return nodes
