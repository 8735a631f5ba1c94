"""Tables and the chart of a benchmark run."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import geometric_mean

from benchmarks.operators.race import Seconds

PEERS = ("ORT 18", "ORT 20", "OpenVINO", "PyTorch", "XNNPACK")

Results = Mapping[str, Seconds]


def best_peer(seconds: Seconds) -> float:
    return min(seconds[peer] for peer in PEERS if peer in seconds)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["-", *["-:"] * (len(header) - 1)], *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def microseconds(seconds: float | None) -> str:
    return "-" if seconds is None else f"{seconds * 1e6:,.0f}"


def case_table(results: Results) -> str:
    """Times in microseconds, then ratios, with their geometric means in the last row."""
    ratios = {name: _ratios(seconds) for name, seconds in results.items()}
    first = next(iter(results))
    times = [name for name in ("ours", *PEERS, "floor") if any(name in s for s in results.values())]
    rows = [
        [
            name,
            *(microseconds(seconds.get(column)) for column in times),
            *(f"{ratio:.2f}" for ratio in ratios[name].values()),
        ]
        for name, seconds in results.items()
    ]
    means = [geometric_mean(row[column] for row in ratios.values()) for column in ratios[first]]
    rows.append(["**geometric mean**", *[""] * len(times), *(f"**{mean:.2f}**" for mean in means)])
    return table(["case", *times, *ratios[first]], rows)


def _ratios(seconds: Seconds) -> dict[str, float]:
    ratios = {"peer / ours": best_peer(seconds) / seconds["ours"]}
    if "floor" in seconds:
        ratios["ours / floor"] = seconds["ours"] / seconds["floor"]
        ratios["ours / floor and call"] = seconds["ours"] / seconds["floor and call"]
    if "ours, AVX2" in seconds:
        ratios["peer / ours, AVX2"] = best_peer(seconds) / seconds["ours, AVX2"]
    if "ours, 1 thread" in seconds:
        ratios["gain over 1 thread"] = seconds["ours, 1 thread"] / seconds["ours"]
    return ratios


def draw_chart(results: Results, path: Path) -> None:
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(figsize=(7.5, 1.2 + 0.21 * len(results)), layout="constrained")
    ours = [seconds["ours"] / seconds["floor"] for seconds in results.values()]
    peers = [best_peer(seconds) / seconds["floor"] for seconds in results.values()]
    axes.hlines(list(results), ours, peers, color="0.8", zorder=1)
    axes.scatter(peers, list(results), color="0.45", label="best peer")
    axes.scatter(ours, list(results), color="tab:blue", label="poolsmith")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_xlabel("time over the memory floor, one thread (less is better)")
    axes.margins(y=0.02)
    axes.invert_yaxis()
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=110)
