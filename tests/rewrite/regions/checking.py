"""Holds each region of a model to its source: by its kernel, its body and the reference."""

import numpy as np

from poolsmith import convert
from poolsmith.graph import attributes_of, load_model
from poolsmith.operators import operator_of
from tests.rewrite.checking import assert_close, assert_equivalent, feeds_for, ops, run


def fused(model, feeds=None):
    """The operators that `convert` leaves, once its result is found to be right."""
    result = convert(model)
    assert_equivalent(model, result, feeds)
    return ops(result)


def primitives(model, feeds=None):
    """Those of the one region that the whole model becomes, which is checked three ways."""
    feeds = feeds or feeds_for(model)
    result = convert(model)
    assert_equivalent(model, result, feeds)
    graph = load_model(result).graph
    (node,) = (node for node in graph if node.op_type != "Constant")
    arrays = [feeds[x.name] if x.name in feeds else x.const_value.numpy() for x in node.inputs]
    answers = operator_of(node).evaluate(attributes_of(node), *arrays)
    by_name = {value.name: answer for value, answer in zip(node.outputs, answers, strict=True)}
    expected = run(model, feeds)
    pairs = zip(graph.outputs, expected, strict=True)
    assert_close([np.asarray(by_name[y.name], want.dtype) for y, want in pairs], expected)
    statements = attributes_of(node)["program"].split(";")[1:]
    return {line.split()[0] for line in statements} - {"input", "constant", "output"}
