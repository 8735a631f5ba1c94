"""Draws the whole-model results beside those of the other runtimes."""

from collections.abc import Mapping, Sequence
from pathlib import Path

_SERIES = {
    "speed-up (95%)": ("poolsmith", "tab:blue", "o"),
    "OpenVINO": ("OpenVINO", "0.35", "s"),
    "ncnn": ("ncnn", "tab:orange", "^"),
}


def draw_chart(rows: Sequence[Mapping[str, str]], path: Path) -> None:
    """Each row is one of the table's, by its column headings."""
    import matplotlib.pyplot as plt

    def ratio(cell: str) -> float:
        return float("nan" if cell == "-" else cell.partition("x")[0])

    rows = sorted(rows, key=lambda row: ratio(row["speed-up (95%)"]))
    names = [row["model"] for row in rows]
    figure, axes = plt.subplots(figsize=(7.5, 1.2 + 0.26 * len(rows)), layout="constrained")
    for column, (label, color, marker) in _SERIES.items():
        ratios = [ratio(row[column]) for row in rows]
        axes.scatter(ratios, names, color=color, marker=marker, label=label, zorder=2)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.grid(axis="y", color="0.9")
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_xlabel("speed-up over stock onnxruntime (more is better)")
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=110)
