"""Holds everything that we may write of a random model to the source's outputs."""

import pkgutil
from collections import defaultdict
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path

import numpy as np
import onnx
from onnxruntime.capi import onnxruntime_pybind11_state as errors

from poolsmith import PoolsmithError, convert
from poolsmith.graph import load_model, to_proto
from poolsmith.rewrite import Reason, apply_rewrites, find_sites
from poolsmith.rewrite.rules.stock.opset_lowering import lower_opset
from tests.rewrite.checking import session_of

LOWER_OPSET = "lower_opset"
_SOURCE_ERRORS = (
    errors.Fail,
    errors.InvalidArgument,
    errors.InvalidGraph,
    errors.NotImplemented,
    errors.RuntimeException,
)
_RELATIVE_TOLERANCES = {"float16": 4e-3, "float32": 1e-4, "float64": 1e-9}
_GENERATORS = defaultdict(list)


def generates(*rules, weight=1):
    """Registers `generator(sketch) -> output names` as a source of examples for these rules."""

    def register(generator):
        for rule in rules:
            _GENERATORS[rule] += [generator] * weight
        return generator

    return register


@cache
def generators():
    """By rule, from every file in generators/."""
    for module in pkgutil.iter_modules([str(Path(__file__).parent / "generators")]):
        import_module(f"{__package__}.generators.{module.name}")
    return dict(_GENERATORS)


def check(source, runs):
    """Returns the rules that were checked."""
    model = load_model(source)
    sites = find_sites(model)
    assert Reason.NOT_BUILT not in {refusal.reason for site in sites for refusal in site.refusals}
    rewrites = [rewrite for site in sites for rewrite in site.rewrites]
    # Many sites of one rule are alike, and `convert` takes them all.
    candidates = {(r.rule, r.operator, len(r.replaces)): r for r in rewrites}
    written = {key: to_proto(apply_rewrites(model, [r])) for key, r in candidates.items()}
    written["convert",] = convert(source)
    if lowered := lower_opset(model):
        written[LOWER_OPSET,] = to_proto(lowered)
    for proto in {proto.SerializeToString(): proto for proto in written.values()}.values():
        _check_three_ways(proto, runs, source)
    return {key[0] for key in written}


def runs_of(source, all_feeds):
    """Feeds that the source accepts, and its outputs without and with onnxruntime's optimiser."""
    runs = []
    with suppress(*_SOURCE_ERRORS):
        sessions = [session_of(source, optimize=optimize) for optimize in (False, True)]
        for feeds in all_feeds:
            with suppress(*_SOURCE_ERRORS):
                runs.append((feeds, [session.run(None, feeds) for session in sessions]))
    return runs


def _check_three_ways(written, runs, source):
    ways = {"with the library": (written, True)}
    if written.functions:
        ways["without the library"] = written, False
        ways["converted to stock"] = convert(written, to="stock"), False
    for way, (model, native) in ways.items():
        try:
            session = session_of(model, native=native, optimize=True)
            for feeds, accepted in runs:
                actual = session.run(None, feeds)
                faults = [_difference(actual, expected) for expected in accepted]
                if all(faults):
                    shapes = {name: array.shape for name, array in feeds.items()}
                    raise PoolsmithError(f"{faults[0]} on {shapes}")
        except Exception as error:
            texts = "\n".join(onnx.printer.to_text(each.graph) for each in (source, written))
            opset = source.opset_import[0].version
            raise AssertionError(f"{way}, opset {opset}: {error}\n{texts}") from None


def _typical_magnitude(array):
    """As `verify` takes it. A result that is all rounding noise, such as x - mean(x), has none."""
    magnitudes = np.unique(np.abs(array[np.isfinite(array)].astype(float)))
    return max(np.median(magnitudes) if magnitudes.size else 0, 0.1)


def _difference(actual, expected):
    for index, (got, want) in enumerate(zip(actual, expected, strict=True)):
        if (got.dtype, got.shape) != (want.dtype, want.shape):
            return f"output {index} is {got.dtype}{got.shape}, not {want.dtype}{want.shape}"
        if want.dtype.kind == "f":
            rtol = _RELATIVE_TOLERANCES[want.dtype.name]
            # Of nothing but -inf, stock's maximum is sometimes the lowest finite number.
            lowest = np.finfo(want.dtype).min
            same = (got == -np.inf) & (want == lowest) & (want.dtype != np.float16)
            atol = rtol * _typical_magnitude(want)
            same |= np.isclose(got.astype(float), want.astype(float), rtol, atol, equal_nan=True)
        else:
            is_code = want.dtype.kind != "b" and want.dtype.itemsize == 1
            same = np.abs(got.astype(int) - want.astype(int)) <= is_code
        if not same.all():
            return f"output {index} has {got[~same][:4]}, not {want[~same][:4]}"
    return None
