"""Sets `optimize --precision int8` against onnxruntime's plain recipes, on trained models.

    python -m benchmarks.int8 FOLDER [NAME ...] [--cosines 0.97 0.99]

`benchmarks.trained` fills the folder. The copies are kept there in NAME.copies/, and a second run
only times them again. docs/int8.md explains the columns.
"""

import argparse
import math
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
from onnxruntime import quantization

from benchmarks.models import markdown
from poolsmith import optimize, session
from poolsmith.cli.output import say
from poolsmith.graph import load_model
from poolsmith.optimizer.workload import Workload
from poolsmith.runtime.inputs import InputOptions
from poolsmith.runtime.sessions import Feed
from poolsmith.specs import Array

HEADER = ("model", "copy", "speed-up (95%)", "worst cosine", "nine in ten reach")
TRIALS = 6
SECOND_FEED_FORWARD = re.compile(r"layer\.\d+/output/dense/MatMul")

Maker = Callable[[Path], object]


def feeds_in(folder: Path) -> list[Feed]:
    return [dict(np.load(path)) for path in sorted(folder.glob("*.npz"))]


def plain_recipes(path: Path) -> dict[str, Maker]:
    """What its documentation suggests: calibrated for a convolutional network, else dynamic."""
    nodes = onnx.load(path).graph.node
    operators = [node.op_type for node in nodes]

    def quantize(output: Path, **options: object) -> None:
        if operators.count("Conv") < operators.count("MatMul"):
            quantization.quantize_dynamic(path, output, ["MatMul"], **options)
            return
        feeds = iter(feeds_in(path.with_suffix(".samples")))
        reader = SimpleNamespace(get_next=partial(next, feeds, None))
        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_static(path, output, reader, activation_type=unsigned, **options)

    reduced = partial(quantize, per_channel=True, reduce_range=True)
    recipes: dict[str, Maker] = {
        "default": quantize,
        "per channel": partial(quantize, per_channel=True),
        "per channel, reduce_range": reduced,
    }
    if kept := [node.name for node in nodes if SECOND_FEED_FORWARD.search(node.name)]:
        recipes[f"that, {len(kept)} layers in float"] = partial(reduced, nodes_to_exclude=kept)
    return recipes


def ours(path: Path, limit: float | None, output: Path) -> None:
    precision, samples = "int8" if limit else None, path.with_suffix(".samples")
    result = optimize(
        path, output, inputs=samples, threads=1, precision=precision, min_cosine=limit
    )
    print(f"{output} took {result.seconds:.0f} s: {result.int8}", file=sys.stderr)


def unseen_outputs(model: Path, source: Path) -> list[list[Array]]:
    opened = session(model, threads=1)
    return [opened.run(None, feed) for feed in feeds_in(source.with_suffix(".unseen"))]


expected_outputs = lru_cache(1)(unseen_outputs)


def cosine(a: Array, b: Array) -> float:
    return float(np.vdot(a, b) / np.linalg.norm(a) / np.linalg.norm(b))


def cosines(source: Path, copy: Path) -> list[float]:
    """Of the worst output, for each sample that no recipe has seen."""
    stored = copy.with_suffix(".npy")
    if not stored.exists():
        pairs = zip(expected_outputs(source, source), unseen_outputs(copy, source), strict=True)
        np.save(stored, [min(map(cosine, expected, actual)) for expected, actual in pairs])
    return list(np.load(stored))


def rows_of(path: Path, limits: Sequence[float]) -> Iterator[tuple[str, ...]]:
    makers = plain_recipes(path) | {"ours in float": partial(ours, path, None)}
    makers |= {f"ours at {limit}": partial(ours, path, limit) for limit in limits}
    (folder := path.with_suffix(".copies")).mkdir(exist_ok=True)
    copies = {name: folder / f"{name}.onnx" for name in makers}
    for name, make in makers.items():
        if not copies[name].exists():
            make(copies[name])
    models = {name: load_model(each) for name, each in {"source": path, **copies}.items()}
    workload = Workload.of(models["source"], InputOptions(path.with_suffix(".samples")), 1)
    race = workload.race({name: workload.contender(model) for name, model in models.items()})
    race.run(math.inf, lambda: False, TRIALS)
    for name, copy in copies.items():
        worst, tenth = np.quantile(cosines(path, copy), [0, 0.1], method="lower")
        yield path.stem, name, str(race.speedup("source", name)), f"{worst:.4f}", f"{tenth:.4f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=["minilm", "dinov2_small", "resnet50"])
    parser.add_argument("--cosines", nargs="+", type=float, default=[0.97, 0.99])
    arguments = parser.parse_intermixed_args()
    paths = (arguments.folder / f"{name}.onnx" for name in arguments.names)
    say(*markdown([HEADER, *(row for path in paths for row in rows_of(path, arguments.cosines))]))


if __name__ == "__main__":
    main()
