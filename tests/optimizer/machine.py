"""A simulated machine, so that tests of choosing take no timings and give one result."""

import random
import time
from dataclasses import dataclass, field

from poolsmith.graph.native_names import operator_name
from poolsmith.optimizer.workload import Workload
from poolsmith.runtime.profile import Profile, Step, origin_of
from tests.graph.builders import parse

# No region takes Sinh or Cosh, so the pool stays a node of its own.
POOLED = """
    pooled (float[N, 3, 12, 12] x) => (float[N, 3, 12, 12] y) {
        a = Sinh(x)
        [pool] b = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(a)
        y = Cosh(b)
    }"""


def pooled_model(opset=18):
    return parse(POOLED, opset)


def operators(model):
    return [
        f"native {operator_name(n.op_type)}" if n.domain else n.op_type for n in model.graph.node
    ]


@dataclass
class Machine:
    """Milliseconds for each operator. Ours are `native <name>`; any not listed are free."""

    costs: dict = field(default_factory=lambda: {"Sinh": 10, "AveragePool": 10})
    hidden_costs: dict = field(default_factory=dict)
    """Paid by the whole model, and not seen in its profile."""
    body_costs: dict = field(default_factory=dict)
    """Of our operators without the library, where that is not the stock operator's cost."""
    costs_by_batch: dict = field(default_factory=dict)
    """For a size of the first axis, the costs that differ there."""
    costs_on_all_cores: dict = field(default_factory=dict)
    blocked: bool = False
    """Whether stock pools run in the blocked layout, so that ours need two reorders."""
    session_noise: float = 0.01
    now: float = 0.0
    sessions: int = 0
    profiles: int = 0
    rng: random.Random = field(default_factory=lambda: random.Random(0))

    def install(self, monkeypatch):
        monkeypatch.setattr(time, "perf_counter", lambda: self.now)
        monkeypatch.setattr(time, "thread_time", lambda: self.now)
        monkeypatch.setattr(Workload, "profile", lambda *a, **k: self.profile(*a, **k))
        monkeypatch.setattr(Workload, "contender", lambda *a, **k: self.contender(*a, **k))
        monkeypatch.setattr(Workload, "megabytes", lambda *_: None)
        monkeypatch.setattr("os.sched_getaffinity", lambda _: {0, 1}, raising=False)
        return self

    def profile(self, workload, model, *, library=True):
        profile = Profile(tuple(self._steps(workload, model, library)))
        self.now += max(0.5, 3 * profile.seconds)
        self.profiles += 1
        return profile

    def contender(self, workload, model, *, library=True, provider=None):
        steps = list(self._steps(workload, model, library))
        return self.runs_in(
            sum(step.seconds + self.hidden_costs.get(step.op, 0) / 1000 for step in steps)
        )

    def runs_in(self, seconds):
        def start():
            self.sessions += 1
            placement = self.rng.lognormvariate(0, self.session_noise)

            def run():
                self.now += seconds * placement * self.rng.lognormvariate(0, 0.02)

            return run

        return start

    def _steps(self, workload, model, library):
        batch = next(iter(workload.shapes.values()))[0]
        costs = self.costs | self.costs_by_batch.get(batch, {})
        costs |= {} if workload.threads else self.costs_on_all_cores
        for node in model.graph:
            ours = bool(node.domain)
            name = operator_name(node.op_type)
            op = f"native {name}" if ours and library else name
            if op == "Conv" and node.inputs[1].producer():
                op = "int8 Conv"
            cost = costs.get(op, 0)
            if ours and not library and op in self.body_costs:
                op, cost = f"body of {op}", self.body_costs[op]
            if op == "AveragePool" and model.opset_imports[""] >= 19:
                cost = costs.get("AveragePool-19", cost)
            blocked = self.blocked and op.endswith("Pool")
            yield Step(op, blocked and not (ours and library), "", origin_of(node), cost / 1000)
            if blocked and ours and library:
                yield from (
                    Step(f"Reorder{way}", False, "", None, 0.006, beside=origin_of(node))
                    for way in ("Input", "Output")
                )
