"""Adaptive average pooling, however it is unrolled."""

import numpy as np
import pytest

from poolsmith.rewrite import Reason
from tests.rewrite.checking import build, converted, offered, refusal


def bins(size, count):
    return [(i * size // count, -(-(i + 1) * size // count)) for i in range(count)]


def gathered(sizes, counts, *, channels=3, tail="", outputs="y", spoil=None):
    """As PyTorch's newer exporter writes it: gather, mask the surplus, add cell by cell, divide."""
    edges = [np.array(bins(*pair)) for pair in zip(sizes, counts, strict=True)]
    rows, columns = (e[:, :1] + np.arange(np.ptp(e, axis=1).max()) for e in edges)
    cells = np.stack(np.broadcast_arrays(rows[:, :, None, None], columns), -1)
    constants = {
        "cells": np.minimum(cells, np.array(sizes) - 1),
        "surplus": (rows >= edges[0][:, 1:])[:, :, None, None] | (columns >= edges[1][:, 1:]),
        "counts": np.outer(*(np.ptp(e, axis=1) for e in edges)).astype("f"),
        "zero": 0.0,
        "axes": [3, 5],
    }
    body = """t = Transpose<perm = [2, 3, 0, 1]>(x) g = GatherND(t, cells)
        w = Transpose<perm = [4, 5, 0, 1, 2, 3]>(g)"""
    if constants["surplus"].any():
        body += " k = Where(surplus, zero, w)"
        total = None
        for i, j in np.ndindex(rows.shape[1], columns.shape[1]):
            constants |= {f"n{i}": i, f"n{j}": j}
            body += (
                f" r{i}_{j} = Gather<axis = 3>(k, n{i}) c{i}_{j} = Gather<axis = 4>(r{i}_{j}, n{j})"
            )
            body += f" s{i}_{j} = Add({total or 'zero'}, c{i}_{j})"
            total = f"s{i}_{j}"
        body += f" y = Div({total}, counts)"
    else:
        body += " y = ReduceMean<keepdims = 0>(w, axes)"
    if spoil:
        spoil(constants)
    inputs = f"float[N, {channels}, {sizes[0]}, {sizes[1]}] x"
    return build(inputs, f"{body} {tail}", outputs=outputs, **constants)


def sliced(edges, opset=13):
    constants = {f"n{n}": [n] for n in (2, *np.ravel(edges))}
    means = " ".join(
        f"s{i} = Slice(x, n{a}, n{b}, n2) m{i} = ReduceMean<axes = [2]>(s{i})"
        for i, (a, b) in enumerate(edges)
    )
    joined = ", ".join(f"m{i}" for i in range(len(edges)))
    return build(
        "float[N, 3, 10] x", f"{means} y = Concat<axis = 2>({joined})", opset=opset, **constants
    )


@pytest.mark.parametrize(
    ("sizes", "counts"), [((7, 8), (4, 3)), ((7, 9), (2, 2)), ((3, 4), (5, 5))]
)
def test_the_gathered_forms(sizes, counts):
    native, stock = offered(gathered(sizes, counts), "adaptive_average")
    assert native == "@AdaptiveAveragePool"
    assert set(stock.split()) == {"Slice", "ReduceMean", "Concat"}


@pytest.mark.parametrize("opset", [11, 13])
def test_the_sliced_form(opset):
    assert converted(sliced(bins(10, 4), opset)) == "@AdaptiveAveragePool"


def test_linear_nodes_after_it_and_other_users_before_it_stay():
    model = gathered((7, 8), (4, 3), tail="z = Mul(y, counts)", outputs="z t")
    assert converted(model) == "Transpose @AdaptiveAveragePool Mul"


def wrong_count(constants):
    constants["counts"][1, 1] += 0.001


def wrong_cell(constants):
    constants["cells"][2, 0, 1, 0, 1] += 1


@pytest.mark.parametrize(
    "model",
    [
        gathered((7, 8), (4, 3), spoil=wrong_count),
        gathered((7, 8), (4, 3), spoil=wrong_cell),
        sliced([(0, 3), (3, 6), (6, 10)]),
    ],
)
def test_other_bins_are_refused(model):
    assert refusal(model, "adaptive_average") is Reason.NOT_ADAPTIVE


def test_a_fill_other_than_zero_is_not_linear():
    model = gathered((7, 8), (4, 3), spoil=lambda constants: constants.update(zero=1e-9))
    assert not offered(model, "adaptive_average")


def test_an_input_too_large_to_probe():
    model = gathered((7, 9), (2, 2), channels=10**7)
    assert refusal(model, "adaptive_average") is Reason.TOO_LARGE_TO_PROBE
