"""Reductions on their own, after a Transpose, or inside a run of float16 nodes."""

from poolsmith.specs.onnx import REDUCTIONS
from tests.rewrite.differential.harness import generates

# Of other types and of no cells, onnxruntime's own values are not the text's (docs/operators.md).
_EXACT_IN_INTEGERS = ("ReduceL1", "ReduceMax", "ReduceMin", "ReduceSum", "ReduceSumSquare")


def sizes_and_axes(s, rank):
    """Only an axis that is kept may be empty."""
    axes = [axis for axis in range(rank) if s.chance(0.4)] or [rank - 1][:rank]
    sizes = [s.size(2, 5, least=int(axis in axes)) for axis in range(rank)]
    return sizes, axes


def spelled(s, axes, sizes):
    """onnxruntime ignores a negative axis of an empty input, so these are for full ones."""
    may_be_empty = any(0 in getattr(size, "runs", ()) for size in sizes)
    negative = s.opset >= 11 and not may_be_empty and s.chance(0.5)
    return [axis - len(sizes) * negative for axis in axes]


def reduction(s):
    op = s.pick(*REDUCTIONS)
    dtype = s.pick("float32", "float32", "float16", "float64", "int32", "int64")
    return op, "float32" if "int" in dtype and op not in _EXACT_IN_INTEGERS else dtype


@generates("plain")
def reductions(s):
    (sizes, axes), (op, dtype) = sizes_and_axes(s, s.between(0, 4)), reduction(s)
    x = s.input(sizes, dtype)
    results = [s.over(op, x, spelled(s, axes, sizes), keepdims=s.between(0, 1))]
    if op == "ReduceSum" and s.opset >= 13 and s.chance(0.5):
        results.append(s.op(op, x, noop_with_empty_axes=s.between(0, 1)))
    return results


@generates("plain", "region")
def rank_that_varies(s):
    s.needs_opset(11)
    x = s.over("Squeeze", s.input([s.size(1, 1), 1, s.size(3, 3, least=2), 4]), [])
    mean = s.over("ReduceMean", x, [s.pick(-1, 0, 1)])
    return s.op("Sub", x, mean) if s.chance(0.5) else mean


@generates("plain", "region")
def float16_run(s):
    """Its inner values leave float16's range, and its results do not."""
    x = s.input(
        [2, 4, s.size(4, 8)], "float16", values=lambda shape: s.rng.uniform(260, 900, shape)
    )
    large = s.pick(s.square(x, "float16"), x)
    for axis in (2, 1)[: s.between(1, 2)]:
        large = _carried(s, large)
        op = s.pick("ReduceMean", "ReduceMax", "ReduceSumSquare" if axis == 2 else "ReduceSum")
        large = s.over(op, large, [axis])
    return s.op("Log", _carried(s, large))


def _gram(s, x):
    return s.op("MatMul", x, s.op("Tanh", s.op("Transpose", x, perm=[0, 2, 1])))


def _carried(s, x):
    """Through nodes that onnxruntime may or may not compute in float16."""
    for _ in range(s.pick(0, 0, 1, 2)):
        x = s.pick(
            lambda x: s.op("Relu", x),
            lambda x: s.op("Add", x, x),
            lambda x: s.op("Add", x, s.op("Abs", s.op("MatMul", s.op("Tanh", _gram(s, x)), x))),
            lambda x: s.op("Max", x, x),
            lambda x: s.op("Concat", x, x, axis=0),
            lambda x: s.op("Reshape", x, s.integers(0, 0, -1)),
            lambda x: s.op("Transpose", x, perm=[0, 2, 1]),
            lambda x: s.slice(x, 0, 0, 1),
            lambda x: s.op("MaxPool", x, kernel_shape=[2], pads=[0, 1]),
            lambda x: _gram(s, x),
            lambda x: s.op("Cast", s.op("Cast", x, to=1), to=10),
        )(x)
    return x


@generates("transposed_reduce")
def reduction_after_a_transpose(s):
    (sizes, axes), (op, dtype) = sizes_and_axes(s, s.between(2, 4)), reduction(s)
    perm = s.rng.permutation(len(sizes)).tolist()
    back = [perm.index(axis) for axis in range(len(perm))]
    x = s.op("Transpose", s.input([sizes[axis] for axis in back], dtype), perm=perm)
    keepdims = s.between(0, 1)
    y = s.over(op, x, spelled(s, axes, sizes), keepdims=keepdims)
    return s.op("Transpose", y, perm=back) if keepdims and s.chance(0.5) else y


@generates("leading_axis")
def middle_axis(s):
    sizes = [s.size(1, 1), s.size(2, 5), s.size(2, 5, least=0), s.size(1, 5)]
    axes = spelled(s, s.pick([1], [1], [1, 3]), sizes)
    return s.over(s.pick("ReduceMean", "ReduceSum"), s.input(sizes), axes, keepdims=s.between(0, 1))
