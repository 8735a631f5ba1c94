"""The figures that the kernels are judged by, from one-thread results."""

from collections.abc import Iterable
from statistics import geometric_mean

from benchmarks.operators.report import PEERS, Results, table

_FLOOR, _WITH_CALL = ["floor"], ["floor and call"]
_WITHOUT_XNNPACK = [peer for peer in PEERS if peer != "XNNPACK"]


def target_table(suite: Results, drawn: Results, others: Results) -> str:
    every = {**suite, **drawn, **others}
    # What is measured, its target, the cases, whose time ours is held against, and which figure.
    rows = [
        ("the suite, over the floor", "1.8", suite, _FLOOR, _mean_time),
        ("... over the floor and a call", "", suite, _WITH_CALL, _mean_time),
        ("shapes drawn at random, over the floor", "2.0", drawn, _FLOOR, _mean_time),
        ("... over the floor and a call", "", drawn, _WITH_CALL, _mean_time),
        ("the suite, over the best peer", "3.4", suite, list(PEERS), _mean_speed),
        ("... without XNNPACK", "", suite, _WITHOUT_XNNPACK, _mean_speed),
        ("the worst case, over the floor", "4.5", every, _FLOOR, _worst_time),
        ("any case, against its best peer", "0.95", every, list(PEERS), _worst_speed),
        ("... without XNNPACK", "", every, _WITHOUT_XNNPACK, _worst_speed),
    ]
    builds = [name for name in ("ours", "ours, AVX2") if name in next(iter(suite.values()))]
    lines = [
        [what, target, *(figure(_times(cases, build, rivals)) for build in builds)]
        for what, target, cases, rivals, figure in rows
    ]
    return table(["what", "target", *builds], lines)


def require_a_true_floor(suites: Iterable[Results]) -> None:
    """A kernel that prefetches can beat the floor by a little. Twice means a floor that is slow."""
    too_fast = [
        f"{name} ({build}: {time / seconds['floor']:.2f})"
        for results in suites
        for name, seconds in results.items()
        for build, time in seconds.items()
        if build.startswith("ours") and time < seconds.get("floor", 0) / 2
    ]
    if too_fast:
        raise SystemExit(
            "The floor is no floor on this CPU, so no ratio to it holds. "
            f"A kernel took under half its time on: {'; '.join(too_fast)}"
        )


def _times(results: Results, build: str, rivals: list[str]) -> dict[str, float]:
    """Our time on each case, over that of the fastest rival."""
    return {
        name: seconds[build] / min(seconds[rival] for rival in rivals if rival in seconds)
        for name, seconds in results.items()
    }


def _mean_time(times: dict[str, float]) -> str:
    return f"{geometric_mean(times.values()):.2f}"


def _mean_speed(times: dict[str, float]) -> str:
    return f"{1 / geometric_mean(times.values()):.2f}"


def _worst_time(times: dict[str, float]) -> str:
    name = max(times, key=times.__getitem__)
    return f"{times[name]:.1f} ({name})"


def _worst_speed(times: dict[str, float]) -> str:
    name = max(times, key=times.__getitem__)
    return f"{1 / times[name]:.2f} ({name})"
