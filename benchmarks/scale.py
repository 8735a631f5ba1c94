"""Shows how poolsmith copes with large models, large graphs and long use.

    python benchmarks/scale.py [startup] [nodes] [threads] [leaks] [large] [--scratch FOLDER]

With no part named, all run. `large` needs three times `--gigabytes` of disk. Linux only.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper

import poolsmith
from poolsmith.cli.output import say
from poolsmith.graph import to_proto
from poolsmith.runtime.single_node import operator_model
from poolsmith.runtime.wording import table
from poolsmith.specs import Array

WIDTH = 4096
# A process inherits its parent's peak memory, so a small one starts the command and reports on it.
LAUNCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
command = [sys.executable, "-c", "from poolsmith.cli import main; main()", *sys.argv[1:]]
status = subprocess.run(command, stdout=subprocess.DEVNULL).returncode
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(status, time.perf_counter() - started, peak / 1024)
"""


class Finding(NamedTuple):
    what: str
    measured: str
    target: str
    met: bool


class Usage(NamedTuple):
    status: int
    seconds: float
    megabytes: float


def command(*arguments: object) -> Usage:
    launch = [sys.executable, "-c", LAUNCHER, *map(str, arguments)]
    status, seconds, megabytes = subprocess.check_output(launch, text=True).split()
    return Usage(int(status), float(seconds), float(megabytes))


def startup() -> Iterator[Finding]:
    for argument in ("--help", "lib"):
        seconds = median(command(argument).seconds for _ in range(9))
        yield Finding(f"poolsmith {argument}", f"{seconds:.2f} s", "under 0.3 s", seconds < 0.3)


def nodes(scratch: Path) -> Iterator[Finding]:
    usages = []
    for count in (10_000, 100_000):
        onnx.save(chain(count), scratch / "chain.onnx")
        usages.append(
            usage := command("convert", scratch / "chain.onnx", "-o", scratch / "out.onnx")
        )
        met = usage.status == 0 and usage.seconds < 30
        yield Finding(f"convert {count:,} nodes", f"{usage.seconds:.1f} s", "under 30 s", met)
    growth = usages[1].seconds / usages[0].seconds
    yield Finding("ten times the nodes", f"{growth:.1f}x the time", "12x at most", growth <= 12)


def threads() -> Iterator[Finding]:
    model, x = pool()
    session = poolsmith.session(model, threads=2)

    def wrong_results(shift: int) -> int:
        own = np.roll(x, shift)
        expected = own.reshape(*x.shape[:2], 16, 2, 16, 2).max((3, 5))
        return sum((session.run(None, {"x": own})[0] != expected).any() for _ in range(1000))

    with ThreadPoolExecutor(8) as executor:
        wrong = sum(executor.map(wrong_results, range(8)))
    yield Finding("8 threads, 1,000 runs each", f"{wrong} wrong", "none", wrong == 0)


def leaks() -> Iterator[Finding]:
    model, x = pool()
    session = poolsmith.session(model, threads=1)
    actions: dict[tuple[int, str], Callable[[], object]] = {
        (100_000, "runs"): lambda: session.run(None, {"x": x}),
        (1_000, "sessions"): lambda: poolsmith.session(model, threads=1).run(None, {"x": x}),
    }
    for (count, what), action in actions.items():
        resident = []
        for repeats in (count // 10, count):  # The first tenth lets the allocators settle.
            for _ in range(repeats):
                action()
            resident.append(resident_megabytes())
        growth = resident[1] - resident[0]
        yield Finding(
            f"memory over {count:,} {what}", f"{growth:+.1f} MB", "under 5 MB", growth < 5
        )


def large(scratch: Path, gigabytes: float) -> Iterator[Finding]:
    source, result = scratch / "large.onnx", scratch / "result.onnx"
    write_large_model(source, layers=max(1, round(gigabytes * 2**30 / (4 * WIDTH**2))))
    for name, arguments, most_megabytes in (
        ("convert", (source, "-o", result), 500),
        ("verify", (source, result), None),
        ("optimize", (source, "-o", result), None),
    ):
        usage = command(name, *arguments)
        yield Finding(
            f"{name} {gigabytes:g} GiB",
            f"exit {usage.status}, {usage.seconds:.0f} s, {usage.megabytes:,.0f} MB",
            f"under {most_megabytes} MB" if most_megabytes else "exit 0",
            usage.status == 0 and usage.megabytes < (most_megabytes or np.inf),
        )


def chain(count: int) -> onnx.ModelProto:
    """Every other node is a pool."""
    steps = [
        helper.make_node("MaxPool", [f"v{i}"], [f"v{i + 1}"], kernel_shape=[3], pads=[1, 1])
        if i % 2
        else helper.make_node("Tanh", [f"v{i}"], [f"v{i + 1}"])
        for i in range(count)
    ]
    return model_of(steps, ("v0", [1, 4, 16]), (f"v{count}", [1, 4, 16]), [])


def write_large_model(path: Path, layers: int) -> None:
    """A wide pool that is worth rewriting, then square matrices that are stored outside."""
    steps = [
        helper.make_node("AveragePool", ["x"], ["smooth"], kernel_shape=[401], pads=[200] * 2),
        helper.make_node("ReduceMax", ["smooth"], ["v0"], axes=[1], keepdims=0),
    ]
    rng, weights = np.random.default_rng(0), []
    with path.with_suffix(".bin").open("wb") as data:
        for layer in range(layers):
            tensor = TensorProto(name=f"w{layer}", data_type=TensorProto.FLOAT, dims=[WIDTH] * 2)
            tensor.data_location = TensorProto.EXTERNAL
            tensor.external_data.add(key="location", value=path.with_suffix(".bin").name)
            tensor.external_data.add(key="offset", value=str(data.tell()))
            (rng.standard_normal((WIDTH, WIDTH), np.float32) / WIDTH**0.5).tofile(data)
            weights.append(tensor)
            steps.append(helper.make_node("MatMul", [f"v{layer}", tensor.name], [f"v{layer + 1}"]))
    model = model_of(steps, ("x", [1, 512, WIDTH]), (f"v{layers}", [1, WIDTH]), weights)
    path.write_bytes(model.SerializeToString())


def model_of(
    steps: list[onnx.NodeProto],
    x: tuple[str, list[int]],
    y: tuple[str, list[int]],
    weights: list[TensorProto],
) -> onnx.ModelProto:
    inputs, outputs = ([helper.make_tensor_value_info(n, TensorProto.FLOAT, s)] for n, s in (x, y))
    graph = helper.make_graph(steps, "scale", inputs, outputs, weights)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def pool() -> tuple[onnx.ModelProto, Array]:
    """One of our nodes with no stock body, so that only its kernel can run, and an input."""
    x = np.random.default_rng(0).standard_normal((1, 16, 32, 32), np.float32)
    return to_proto(operator_model("MaxPool", {"kernel_shape": [2, 2], "strides": [2, 2]}, x)), x


def resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--scratch", type=Path, help="where the generated models go for a while")
    parser.add_argument("--gigabytes", type=float, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.scratch) as scratch:
        parts = {
            "startup": startup(),
            "nodes": nodes(Path(scratch)),
            "threads": threads(),
            "leaks": leaks(),
            "large": large(Path(scratch), arguments.gigabytes),
        }
        if not parts.keys() >= set(arguments.parts):
            parser.error(f"the parts are {', '.join(parts)}")
        findings = [finding for name in arguments.parts or parts for finding in parts[name]]
    rows = [(*finding[:3], "met" if finding.met else "MISSED") for finding in findings]
    say(*table([("what", "measured", "target", ""), *rows]))
    return int(not all(finding.met for finding in findings))


if __name__ == "__main__":
    sys.exit(main())
