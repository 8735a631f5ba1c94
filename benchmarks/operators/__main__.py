"""Times one-node models against the peers, and prints Markdown tables."""

import argparse
from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from platform import machine

from benchmarks.operators import contestants
from benchmarks.operators.cases import Case
from benchmarks.operators.cliffs import cliff_table
from benchmarks.operators.convolutions import draw_convolutions
from benchmarks.operators.race import Seconds, race
from benchmarks.operators.regions import REGION_CASES
from benchmarks.operators.report import Results, case_table, draw_chart
from benchmarks.operators.scaling import scaling_table
from benchmarks.operators.shapes import draw_cases
from benchmarks.operators.targets import require_a_true_floor, target_table


def measure(case: Case, threads: int, rounds: int) -> Seconds:
    makers: dict[str, Callable[[], contestants.Entry]] = {
        "ours": partial(contestants.ours, case, threads),
        "ORT 18": partial(contestants.stock, case, threads, 18),
        "ORT 20": partial(contestants.stock, case, threads, 20),
    }
    if find_spec("openvino"):
        makers["OpenVINO"] = partial(contestants.openvino, case, threads)
    if find_spec("torch"):
        makers["PyTorch"] = partial(contestants.pytorch, case, threads)
    if find_spec("ai_edge_litert"):
        makers["XNNPACK"] = partial(contestants.xnnpack, case, threads)
    if threads > 1:
        makers["ours, 1 thread"] = partial(contestants.ours, case, 1)
        return race(case, makers, rounds // 3, threaded=True)
    makers["floor"] = partial(contestants.floor, case)
    makers["floor and call"] = partial(contestants.floor_in_a_call, case)
    if machine() == "x86_64":
        makers["ours, AVX2"] = partial(contestants.ours, case, 1, "avx2")
    return race(case, makers, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    shipped = [Path(__file__).with_name(name) for name in ("suite.json", "extra.json")]
    parser.add_argument("files", nargs="*", type=Path, default=shipped, help="lists of cases")
    parser.add_argument("--only", default="", help="cases whose name or suite contains this")
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--rounds", type=int, default=15, help="turns for each contestant")
    parser.add_argument("--chart", type=Path, help="draw the first file's one-thread results")
    parser.add_argument("--seed", type=int, default=101, help="of the shapes drawn at random")
    parser.add_argument("--count", type=int, default=60, help="how many shapes to draw")
    options = parser.parse_args()

    suites: dict[str, Sequence[Case]] = {file.name: Case.load(file) for file in options.files}
    if options.files == shipped:
        suites |= {"drawn": draw_cases(options.seed, options.count), "regions": REGION_CASES}
        suites["convolutions"] = draw_convolutions(options.seed, options.count // 2)
    alone: dict[str, Results] = {}
    for title, suite in suites.items():
        cases = [case for case in suite if options.only in f"{title} {case.name}"]
        for threads in options.threads if cases else ():
            results = {case.name: measure(case, threads, options.rounds) for case in cases}
            print(f"### {title}, threads: {threads}\n\n{case_table(results)}\n", flush=True)
            if threads == 1:
                alone[title] = results
    require_a_true_floor(alone.values())
    first = options.files[0].name
    if options.chart and first in alone:
        draw_chart(alone[first], options.chart)
    if options.only:
        return
    print(f"### Scaling\n\n{scaling_table(options.rounds)}\n")
    print(f"### Cliffs\n\n{cliff_table(suites[first], options.rounds)}\n")
    if "drawn" in alone:
        print(f"### Targets\n\n{target_table(alone[first], alone['drawn'], alone['extra.json'])}")


if __name__ == "__main__":
    main()
