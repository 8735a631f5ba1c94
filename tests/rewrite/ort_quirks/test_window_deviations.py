"""Whatever is not left alone gives what stock onnxruntime gave."""

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from poolsmith import convert
from poolsmith.rewrite import Reason
from tests.rewrite.checking import assert_equivalent, build, offered, sites_of


@st.composite
def pools(draw):
    rank = draw(st.integers(1, 2))

    def per_axis(low, high):
        return draw(st.lists(st.integers(low, high), min_size=rank, max_size=rank))

    op = draw(st.sampled_from(["MaxPool", "AveragePool", "LpPool"]))
    kernel, opset = per_axis(1, 5), draw(st.sampled_from([18, 19]))
    attributes = {
        "kernel_shape": kernel,
        "strides": per_axis(1, 4),
        "ceil_mode": draw(st.integers(0, 1)),
    }
    if (op, opset) != ("AveragePool", 18) and draw(st.booleans()):
        attributes["dilations"] = per_axis(1, 3)
    if op == "AveragePool":
        attributes["count_include_pad"] = draw(st.integers(0, 1))
    if auto_pad := draw(st.sampled_from(["", "", "VALID", "SAME_UPPER", "SAME_LOWER"])):
        attributes["auto_pad"] = f'"{auto_pad}"'
    else:
        attributes["pads"] = [draw(st.integers(0, size - 1)) for size in kernel * 2]
    shape = [1, draw(st.sampled_from([3, 16])), *per_axis(1, 12)]
    spelled = ", ".join(f"{name} = {value}" for name, value in attributes.items())
    return build(f"float{shape} x", f"y = {op}<{spelled}>(x)", opset=opset)


@settings(max_examples=120, derandomize=True, deadline=None)
@given(pools())
def test_no_rewrite_of_a_pool_changes_a_deployed_result(model):
    (site,) = sites_of(model)
    assume(not site.warnings)
    assert_equivalent(model, convert(model))
    for rule in {rewrite.rule for rewrite in site.rewrites if not rewrite.native}:
        assert offered(model, rule)


def test_the_tests_cover_every_reason(pytestconfig):
    tests = "".join(
        path.read_text() for path in (pytestconfig.rootpath / "tests" / "rewrite").rglob("*.py")
    )
    of_rules = set(Reason) - {Reason.SKIPPED}
    assert [reason.name for reason in of_rules if f"Reason.{reason.name}" not in tests] == []
