"""What a walk along both models finds."""

from dataclasses import dataclass, field

import onnx_ir as ir

from poolsmith.verifier.result import Mismatch, NodeInfo, Step


@dataclass(eq=False)
class Origin:
    """A tensor that differs although all that it is computed from agrees."""

    value: ir.Value
    mismatch: Mismatch
    excess: float
    is_comparable: bool = True
    is_only_fill: bool = False
    """Both models mask these places, each with a finite number of its own."""
    reaches_output: bool = False
    fades: bool = False
    """It shrinks below the tolerance at a node that would miss any other error of its size too."""


@dataclass
class Trace:
    steps: list[Step] = field(default_factory=list)
    origins: list[Origin] = field(default_factory=list)
    gap: str | None = None
    """Why not every change could be checked."""
    informative: bool = True
    """Whether every tensor that was checked held some finite value."""
    excused: list[NodeInfo] = field(default_factory=list)
    """The nodes that are beyond the tolerance, but as close to float64 as A's."""


class TraceTally:
    """The traces of all samples so far."""

    def __init__(self) -> None:
        self.excused: NodeInfo | None = None
        self.gap: str | None = None
        self.proves_changes = False
        """Whether on some sample every changed node had real data to work on, and was right."""
        self._steps: dict[NodeInfo, Step] = {}

    def record(self, trace: Trace) -> None:
        self.excused = self.excused or next(iter(trace.excused), None)
        self.gap = self.gap or trace.gap
        self.proves_changes |= trace.informative and not trace.gap and not trace.origins
        for step in trace.steps:
            before = self._steps.get(step.node, step)
            self._steps[step.node] = step if step.excess > before.excess else before

    @property
    def steps(self) -> tuple[Step, ...]:
        """Each at its worst, in the order of B."""
        return tuple(sorted(self._steps.values(), key=lambda step: step.position))
