"""Tries every rule wherever it may fit, and gathers the outcomes into sites."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import onnx_ir as ir

from poolsmith.graph import copy_model
from poolsmith.graph.validation import MAX_RANK
from poolsmith.operators import DOMAIN, OPERATORS
from poolsmith.rewrite.facts import Facts, nodes_in, op_of
from poolsmith.rewrite.functions import nodes_in_functions
from poolsmith.rewrite.left_to_runtime import left_to_runtime
from poolsmith.rewrite.matching import operands
from poolsmith.rewrite.patches import Call, Patch, parts_of
from poolsmith.rewrite.preparing import prepare
from poolsmith.rewrite.reasons import Reason, Refused, require
from poolsmith.rewrite.rule import Proposal, Rule
from poolsmith.rewrite.rules import RESPELLINGS, RULES
from poolsmith.rewrite.sites import Refusal, Rewrite, Site
from poolsmith.rewrite.subjects import SITE_OPS, Subject, subject_of

_ANY_RULE = "any"


def find_sites(model: ir.Model) -> list[Site]:
    """Every pooling and reduce site, in the order of the graph. `model` is not changed."""
    return sites_in(prepare(copy_model(model)), (*RULES, *RESPELLINGS))


def sites_in(facts: Facts, rules: Sequence[Rule]) -> list[Site]:
    rules_at: dict[ir.Node, list[Rule]] = defaultdict(list)
    for rule in rules:
        for node in rule.locate(facts):
            rules_at[node].append(rule)
    return [
        _site(key, subject_of(facts, node), rules_at.get(node, ()))
        for key, node in enumerate([*facts.nodes, *nodes_in_functions(facts.model)])
        if node in rules_at or node.domain == DOMAIN or op_of(node) in SITE_OPS
    ]


def _site(key: int, subject: Subject, rules: Sequence[Rule]) -> Site:
    rewrites: list[Rewrite] = []
    refusals: list[Refusal] = []
    for rule in () if subject.obstacle else rules:
        try:
            for proposal in rule.propose(subject):
                rewrites.append(_rewrite(rule, subject, proposal))
        except Refused as refused:
            refusals.append(Refusal(rule.name, refused.reason))
    refusals.reverse()  # The most general rule comes last, and its reason explains the most.
    if reason := subject.obstacle or left_to_runtime(subject):
        refusals.insert(0, Refusal(_ANY_RULE, reason))
        # Only a pattern that takes the whole of onnxruntime's fusion can hope to beat it.
        rewrites = [replace(r, by_default=False) for r in rewrites if len(r.replaces) > 1]
    return Site(key, subject, tuple(rewrites), tuple(refusals))


def _rewrite(rule: Rule, subject: Subject, proposal: Proposal) -> Rewrite:
    facts, patch = subject.facts, proposal.patch
    parts = list(parts_of(patch.values()))
    reads = frozenset(part for part in parts if isinstance(part, ir.Value))
    ours = next((part for part in parts if isinstance(part, Call) and part.domain), None)
    if ours is not None:
        _require_kernel(subject, ours)
    replaced = _replaced(facts, patch, reads)
    require(subject.node in replaced, Reason.SHARED)
    return Rewrite(
        rule.name,
        facts.keys[subject.node],
        frozenset(facts.keys[node] for node in replaced),
        ours.op_type if ours else None,
        ours.attributes if ours else {},
        proposal.by_default,
        patch,
        reads,
        facts,
    )


def _require_kernel(subject: Subject, call: Call) -> None:
    """The limits that all kernels share, so that no rule has to repeat them."""
    x = next(part for part in parts_of(call.inputs[:1]) if isinstance(part, ir.Value))
    dtype = subject.dtype if x is subject.x else x.dtype
    require(dtype is not None, Reason.UNKNOWN_TYPE)
    require(dtype in OPERATORS[call.op_type].types, Reason.TYPE)
    require((subject.facts.rank(x) or 0) <= MAX_RANK, Reason.TOO_MANY_AXES)


def _replaced(facts: Facts, patch: Patch, reads: frozenset[ir.Value]) -> set[ir.Node]:
    """The nodes that nothing would need if only this patch were applied, constants aside."""
    released: Counter[ir.Value] = Counter()

    def is_unneeded(value: ir.Value) -> bool:
        return value in patch or (value not in reads and released[value] == facts.use_count(value))

    replaced: set[ir.Node] = set()
    pending = list(patch)
    while pending:
        node = pending.pop().producer()
        if node is None or node in replaced or not all(map(is_unneeded, node.outputs)):
            continue
        dying = [inner for inner in nodes_in([node]) if inner not in replaced]
        replaced.update(dying)
        inputs = [value for inner in dying for value in operands(inner)]
        released.update(inputs)
        pending.extend(inputs)
    return {
        node
        for node in replaced
        if node.outputs[0] not in facts.constants or node.outputs[0] in patch
    }
