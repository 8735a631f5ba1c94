"""Each rule's pattern, varied at random, gives the source's outputs however it is written and run.

POOLSMITH_DIFFERENTIAL_EXAMPLES sets the number of examples for each rule, and
POOLSMITH_DIFFERENTIAL_SEED the first seed. A failure names its seed.
"""

import os
import zlib

import numpy as np
import pytest

from poolsmith.rewrite.rules import RESPELLINGS, RULES
from tests.rewrite.differential.harness import LOWER_OPSET, check, generators, runs_of
from tests.rewrite.differential.sketch import Sketch

EXAMPLES = int(os.environ.get("POOLSMITH_DIFFERENTIAL_EXAMPLES", "10"))
FIRST_SEED = int(os.environ.get("POOLSMITH_DIFFERENTIAL_SEED", "0"))
LEAST_SHARE_REWRITTEN = 0.15
LEAST_SHARE_RUN = 0.5
"""Of the feeds. onnxruntime refuses some sources, and some sizes."""
NAMES = sorted({LOWER_OPSET, *(rule.name for rule in (*RULES, *RESPELLINGS))})


def example(rule, seed):
    sketch = Sketch(np.random.default_rng([seed, zlib.crc32(rule.encode())]))
    results = sketch.pick(*generators()[rule])(sketch)
    return sketch.model(*([results] if isinstance(results, str) else results)), sketch.feeds


def test_every_rule_has_a_generator():
    assert sorted(generators()) == NAMES


@pytest.mark.parametrize("rule", NAMES)
def test_whatever_is_written_gives_the_sources_outputs(rule):
    rewritten, count = 0, EXAMPLES * (5 if rule == "region" else 1)  # It has no one pattern.
    accepted = offered = 0
    for seed in range(FIRST_SEED, FIRST_SEED + count):
        source, all_feeds = example(rule, seed)
        runs = runs_of(source, all_feeds)
        accepted, offered = accepted + len(runs), offered + len(all_feeds)
        try:
            rewritten += bool(runs) and rule in check(source, runs)
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    assert accepted >= LEAST_SHARE_RUN * offered
    assert rewritten >= LEAST_SHARE_REWRITTEN * count
