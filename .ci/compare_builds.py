"""Times two builds of the library against each other, on the operator suite and one thread.

PYTHONPATH=. python .ci/compare_builds.py A.so B.so
"""

import argparse
from functools import partial
from pathlib import Path
from statistics import geometric_mean

from benchmarks.operators.cases import Case
from benchmarks.operators.contestants import Entry, _bound_session
from benchmarks.operators.race import race


def enter(case: Case, library: Path) -> Entry:
    return _bound_session(case, case.native_model(), 1, str(library.resolve()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("a", type=Path, help="a library")
    parser.add_argument("b", type=Path, help="another")
    parser.add_argument("--rounds", type=int, default=31, help="turns for each build")
    options = parser.parse_args()

    libraries = {"ours, A": options.a, "ours, B": options.b}
    ratios = []
    print("| case | time of B / A |\n|-|-|")
    for case in Case.load(Path(__file__).parents[1] / "benchmarks/operators/suite.json"):
        makers = {name: partial(enter, case, path) for name, path in libraries.items()}
        a, b = race(case, makers, options.rounds).values()
        ratios.append(b / a)
        print(f"| {case.name} | {b / a:.3f} |", flush=True)
    print(f"| geometric mean | {geometric_mean(ratios):.3f} |")


if __name__ == "__main__":
    main()
