"""Nodes that draw random numbers."""

import onnx_ir as ir

from poolsmith.graph import all_nodes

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


def pin_seeds(model: ir.Model) -> None:
    """Seeds the random nodes in order, so that two models draw alike."""
    for seed, node in enumerate(filter(draws_random_numbers, all_nodes(model)), start=1):
        if "seed" not in node.attributes:
            whole = node.op_type == "Dropout"
            node.attributes.add(
                ir.AttrInt64("seed", seed) if whole else ir.AttrFloat32("seed", seed)
            )
