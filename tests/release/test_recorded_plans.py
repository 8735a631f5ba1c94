"""Plans are a stored format: those in plans/ must replay for ever. The folder is only added to.

Each model there is a smaller copy of the one that its plan was tuned on.
"""

import json
from collections import Counter
from pathlib import Path

import pytest

import poolsmith
from tests.optimizer.machine import operators

PLANS = sorted((Path(__file__).parent / "plans").glob("*.json"))


@pytest.mark.parametrize("plan", PLANS, ids=lambda path: path.stem)
def test_a_recorded_plan_replays(plan):
    source, recorded = plan.with_suffix(".onnxtxt"), json.loads(plan.read_text())
    result = poolsmith.convert(source, plan=plan)
    planned = [f"native {each['operator']}" for each in recorded["rewrites"] for _ in each["sites"]]
    assert Counter(op for op in operators(result) if op.startswith("native")) == Counter(planned)
    assert (result.opset_import[0].version == 18) == recorded.get("lower_opset", False)
    assert poolsmith.verify(source, result).equal
