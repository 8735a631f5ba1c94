"""A rewrite that cannot be built is left out, and the others are made."""

import pytest

from poolsmith.graph import load_model, to_proto
from poolsmith.rewrite import Reason, apply_rewrites, default_rewrites
from poolsmith.rewrite.engine.site_search import sites_in
from poolsmith.rewrite.patches import stock
from poolsmith.rewrite.rule import Proposal, Rule, every
from poolsmith.rewrite.rules import RULES
from tests.rewrite.checking import assert_equivalent, build, ops


def fails(_):
    raise KeyError("a fault in a rule")


def reads_its_own_result(anchor):
    (reader,) = anchor.y.consumers()
    yield Proposal({anchor.y: stock("Neg", reader.outputs[0])})


@pytest.mark.parametrize(
    "rule",
    [
        Rule("faulty", fails, fails),
        Rule("faulty", every("Atan"), fails),
        Rule("faulty", every("Atan"), reads_its_own_result),
    ],
)
def test_a_faulty_rule_costs_only_its_own_rewrite(rule):
    source = build("float[2, 4] x", "a = Atan(x) b = Asinh(a) y = ReduceMax(b)")
    sites = sites_in(model := load_model(source), [rule, *RULES])
    refusals = {(each.rule, each.reason) for site in sites for each in site.refusals}
    assert ("faulty", Reason.NOT_BUILT) in refusals
    result = to_proto(apply_rewrites(model, default_rewrites(sites)))
    assert ops(result) == "Atan Asinh @ReduceMax"
    assert_equivalent(source, result)
