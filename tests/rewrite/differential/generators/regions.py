"""Random graphs of what a region can hold, with nodes between them that it cannot.

Each step is well conditioned, and steps that jump read only the inputs, so rounding stays small.
"""

from dataclasses import dataclass

import numpy as np
from onnx import ValueInfoProto, helper

from tests.rewrite.differential.generators.reductions import spelled
from tests.rewrite.differential.harness import generates
from tests.rewrite.differential.sketch import Size

# fmt: off
_SMOOTH = (
    "Abs", "Celu", "Cos", "Elu", "Erf", "Gelu", "HardSigmoid", "HardSwish", "Identity", "LeakyRelu",
    "Mish", "Neg", "Relu", "Selu", "Sigmoid", "Sin", "Softplus", "Softsign", "Tanh",
    "com.microsoft.FastGelu", "com.microsoft.Gelu", "com.microsoft.QuickGelu",
)
_SINCE = {
    "Celu": 12, "Erf": 9, "Gelu": 20, "GreaterOrEqual": 12, "HardSwish": 14,
    "LessOrEqual": 12, "Mish": 18, "Round": 11, "ThresholdedRelu": 10, "Equal": 11,
    "GroupNormalization": 18,
}
# fmt: on
_FOLDS = ("L1", "L2", "LogSumExp", "Max", "Mean", "Mean", "Min", "Sum", "SumSquare")


@dataclass(frozen=True)
class _Tensor:
    name: str
    sizes: list


class _Graph:
    def __init__(self, s):
        self.s, self.dtype = s, s.pick("float32", "float32", "float32", "float16")
        self.element = helper.np_dtype_to_tensor_dtype(np.dtype(self.dtype))
        rank = s.between(1, 4)
        inner = [
            s.size(*s.pick((2, 5), (2, 5), (15, 40)), fixed=s.chance(0.5)) for _ in range(rank)
        ]
        sizes = [s.batch(), *inner[1:]] if rank > 1 else inner
        self.tensors = [_Tensor(s.input(sizes, self.dtype), sizes)]

    def op_among(self, *ops):
        return self.s.pick(*(op for op in ops if _SINCE.get(op, 1) <= self.s.opset))

    def number(self, value):
        return self.s.constant(value, self.dtype)

    def weights(self, shape):
        return self.number(self.s.rng.uniform(0.5, 1.5, shape))

    def narrower(self, x):
        """Sizes that broadcast into x's."""
        sizes = [1 if self.s.chance(0.3) else size for size in x.sizes]
        return sizes[self.s.pick(0, 0, self.s.between(0, len(sizes))) :]

    def partner(self, x):
        """An earlier tensor, a new input or a constant, to broadcast with x."""
        s, sizes = self.s, self.narrower(x)
        earlier = [
            t
            for t in self.tensors
            if len(t.sizes) <= len(x.sizes)
            and all(a in (1, b) for a, b in zip(t.sizes[::-1], x.sizes[::-1], strict=False))
        ]
        if s.chance(0.5):
            return s.pick(*earlier).name
        if s.chance(0.5):
            return s.input(sizes, self.dtype)
        return self.weights([1 if isinstance(size, Size) else size for size in sizes])

    def full_axes(self, x):
        """Stock refuses some reductions of no cells."""
        return [axis for axis, size in enumerate(x.sizes) if 0 not in getattr(size, "runs", ())]

    def positive(self, name):
        return self.s.op("Add", self.s.op("Abs", name), self.number(0.5))


def _smooth(g, x):
    op = g.op_among(*_SMOOTH)
    tunable = op in ("Celu", "Elu", "HardSigmoid", "LeakyRelu", "Selu") and g.s.chance(0.5)
    attributes = {"approximate": "tanh"} if op == "Gelu" and g.s.chance(0.5) else {}
    return g.s.op(op, x.name, **({"alpha": 0.7} if tunable else attributes)), x.sizes


def _of_a_positive(g, x):
    s, op = g.s, g.s.pick("Log", "Sqrt", "Reciprocal", "Pow", "Exp")
    if op == "Exp":
        return s.op("Exp", s.op("Neg", s.op("Abs", x.name))), x.sizes
    exponent = [g.number(s.pick(1, 2, 0.5, -0.5, -1, 1.5, 0))] if op == "Pow" else []
    return s.op(op, g.positive(x.name), *exponent), x.sizes


def _combined(g, x):
    s, other = g.s, g.partner(x)
    op = s.pick("Add", "Add", "Sub", "Mul", "Mul", "Div", "PRelu", "Max", "Min", "Sum", "Mean")
    if op == "Div":
        return s.op(op, x.name, g.positive(other)), x.sizes
    more = [g.partner(x)] if op in ("Max", "Min", "Sum", "Mean") and s.chance(0.3) else []
    return s.op(op, x.name, other, *more), x.sizes


def _clipped(g, x):
    if g.s.opset < 11:
        return g.s.op("Clip", x.name, min=-0.5), x.sizes
    low, high = g.s.pick("", g.number(-0.5)), g.s.pick([], [g.number(0.7)])
    return g.s.op("Clip", x.name, low, *high), x.sizes


def _stepped(g, x):
    op = g.op_among("Ceil", "Floor", "Round", "ThresholdedRelu")
    return g.s.op("Add", x.name, g.s.op(op, g.s.input(g.narrower(x), g.dtype))), x.sizes


def _masked(g, x):
    s = g.s

    def mask():
        if s.chance(0.4):
            return s.input(g.narrower(x), "bool")
        if s.chance(0.3):
            return s.op("Cast", s.input(g.narrower(x), "int64"), to=9)
        op = g.op_among("Less", "Greater", "GreaterOrEqual", "LessOrEqual", "Equal")
        return s.op(op, s.input(g.narrower(x), g.dtype), g.number(0.1))

    chosen = mask()
    if s.chance(0.4):
        op = s.pick("And", "Or", "Xor", "Not")
        chosen = s.op(op, chosen) if op == "Not" else s.op(op, chosen, mask())
    if s.opset < 9 or s.chance(0.3):
        return s.op("Mul", x.name, s.op("Cast", chosen, to=g.element)), x.sizes
    zeros = helper.make_tensor("zero", g.element, [1], [0])
    other = (
        s.op("ConstantOfShape", s.op("Shape", x.name), value=zeros)
        if s.chance(0.3)
        else g.partner(x)
    )
    return s.op("Where", chosen, *s.pick((x.name, other), (other, x.name))), x.sizes


def _folded(g, x):
    s, full = g.s, g.full_axes(x)
    if not (axes := [axis for axis in full if s.chance(0.4)] or full[-1:]):
        return None
    keepdims = int(s.chance(0.7))
    name = s.op("Tanh", x.name) if g.dtype == "float16" else x.name
    y = s.over(f"Reduce{s.pick(*_FOLDS)}", name, spelled(s, axes, x.sizes), keepdims=keepdims)
    kept = [1 if a in axes else n for a, n in enumerate(x.sizes) if keepdims or a not in axes]
    if keepdims and s.chance(0.6):
        return s.op("Div", x.name, g.positive(y)), x.sizes
    return s.op("Tanh", y), kept


def _softmax(g, x):
    if not x.sizes:
        return None
    axis = g.s.between(-len(x.sizes) * (g.s.opset >= 11), len(x.sizes) - 1)
    return g.s.op(g.s.pick("Softmax", "Softmax", "LogSoftmax"), x.name, axis=axis), x.sizes


def _normalised(g, x):
    s, rank = g.s, len(x.sizes)
    if rank < 2 or isinstance(x.sizes[-1], Size):
        return None
    op = s.pick("LayerNormalization", "SimplifiedLayerNormalization", "skip", "LpNormalization")
    scale, bias = g.weights(x.sizes[-1:]), [g.weights(x.sizes[-1:])] * s.between(0, 1)
    if op == "skip":
        inputs = x.name, s.input(x.sizes, g.dtype), scale, *bias
        return rank == 3 and (
            s.op("com.microsoft.SkipLayerNormalization", *inputs, epsilon=0.1),
            x.sizes,
        )
    if op == "LpNormalization":
        return s.op(op, g.positive(x.name), p=s.between(1, 2)), x.sizes
    bias = bias if op == "LayerNormalization" else []
    return s.op(op, x.name, scale, *bias, epsilon=0.1, axis=s.pick(-1, rank - 1)), x.sizes


def _by_channel(g, x):
    s = g.s
    if len(x.sizes) < 3 or isinstance(x.sizes[1], Size):
        return None
    if set(range(1, len(x.sizes))) - set(g.full_axes(x)):
        return None
    op = g.op_among(
        "InstanceNormalization", "BatchNormalization", "GroupNormalization", "Global", "Conv"
    )
    if op == "Global":
        pooled = s.op(s.pick("GlobalAveragePool", "GlobalMaxPool"), x.name)
        return s.op("Mul", x.name, s.op("Sigmoid", pooled)), x.sizes
    if op == "Conv":
        channels = x.sizes[1]
        kernel = s.rng.standard_normal([channels, channels, *[1] * (len(x.sizes) - 2)]) / channels
        return s.op(op, x.name, g.number(kernel)), x.sizes
    groups = {"num_groups": s.pick(1, x.sizes[1])} if op == "GroupNormalization" else {}
    count = groups["num_groups"] if groups and s.opset < 21 else x.sizes[1]
    vectors = [g.weights([count]) for _ in range(4 if op == "BatchNormalization" else 2)]
    return s.op(op, x.name, *vectors, epsilon=0.1, **groups), x.sizes


def _viewed(g, x):
    s, rank = g.s, len(x.sizes)
    match s.pick("Transpose", "Transpose", "Unsqueeze", "Squeeze", "Reshape", "Expand"):
        case "Transpose" if rank:
            perm = s.rng.permutation(rank).tolist()
            return s.op("Transpose", x.name, perm=perm), [x.sizes[axis] for axis in perm]
        case "Unsqueeze" if rank < 5:
            axis = s.between(0, rank)
            return s.over("Unsqueeze", x.name, [axis]), [*x.sizes[:axis], 1, *x.sizes[axis:]]
        case "Squeeze" if 1 in x.sizes:
            axis = x.sizes.index(1)
            return s.over("Squeeze", x.name, [axis]), x.sizes[:axis] + x.sizes[axis + 1 :]
        case "Reshape" if rank >= 2:
            flat = s.op("Reshape", x.name, s.integers(*[0] * (rank - 2), -1))
            work = s.op("Softmax", flat, axis=rank - 2) if s.chance(0.5) else s.op("Tanh", flat)
            return s.op("Reshape", work, s.op("Shape", x.name)), x.sizes
        case "Expand" if s.opset >= 8:
            spread = s.op("Expand", g.partner(x), s.op("Shape", x.name))
            return spread, x.sizes
    return None


def _measured(g, x):
    """Reads sizes: of an inner value, or of a view that a region leaves outside."""
    s = g.s
    if len(x.sizes) < 2 or len(g.full_axes(x)) < len(x.sizes):
        return None
    if s.chance(0.5):
        count = s.op("Cast", s.op("Gather", s.op("Shape", x.name), s.integers(0)), to=g.element)
        return s.op("Div", x.name, count), x.sizes
    turned = s.op("Transpose", x.name)
    g.tensors.append(_Tensor(turned, x.sizes[::-1]))
    return s.op("Reshape", s.op("Tanh", x.name), s.op("Shape", turned)), x.sizes[::-1]


def _barrier(g, x):
    s = g.s
    if s.chance(0.5) and x.sizes and not isinstance(last := x.sizes[-1], Size):
        return s.op("MatMul", x.name, g.number(s.rng.standard_normal([last, last]) / last)), x.sizes
    if s.chance(0.3):
        other = 1 if g.element == 10 else 10
        rounded = s.op("Cast", s.op("Cast", s.op("Tanh", x.name), to=other), to=g.element)
        return other == 1 and (rounded, x.sizes)

    outer = s.op("Abs", x.name)  # onnxruntime aborts if a branch reads a dequantised Transpose.

    def branch(*ops):
        names = [outer, *(f"{x.name}.{len(g.tensors)}.{op}" for op in ops)]
        nodes = [
            helper.make_node(op, names[i : i + 1], names[i + 1 : i + 2]) for i, op in enumerate(ops)
        ]
        return helper.make_graph(nodes, ops[0], [], [ValueInfoProto(name=names[-1])])

    branches = {"then_branch": branch("Neg", "Sigmoid"), "else_branch": branch("Relu", "Softsign")}
    return s.op("If", s.input([], "bool"), **branches), x.sizes


_STEPS = (
    *(_smooth, _smooth, _of_a_positive, _combined, _combined, _combined, _clipped, _stepped),
    *(_masked, _folded, _folded, _softmax, _normalised, _by_channel, _viewed, _viewed, _barrier),
    _measured,
)


@generates("region", weight=12)
def random_graph(s):
    s.needs_opset(s.pick(7, 9, 13))
    g, length = _Graph(s), s.between(3, 10)
    while len(g.tensors) < length:
        x = g.tensors[-1] if s.chance(0.75) else s.pick(*g.tensors)
        if made := s.pick(*_STEPS)(g, x):
            g.tensors.append(_Tensor(*made))
    return [g.tensors[-1].name, *(t.name for t in g.tensors[1:-1] if s.chance(0.15))]


@generates("region")
def attention_weights(s):
    """Masks of -inf, with rows that are masked whole."""
    s.needs_opset(13)
    sizes = [s.batch(), s.size(1, 3), s.size(2, 20), s.size(2, 20)]
    keep = s.input([sizes[0], 1, *sizes[2:]], "bool")
    bias = s.op("Where", keep, s.constant(0), s.constant(s.pick(-np.inf, -3.4e38, -1e4)))
    scores = s.op(
        "Mul", s.input(sizes, values=lambda shape: s.rng.integers(-9, 9, shape)), s.scalar(0.5)
    )
    weights = s.op("Softmax", s.op("Add", scores, bias))
    return s.op("Where", s.op("IsNaN", weights), s.constant(0), weights)


@generates("region", weight=2)
def norm_of_flat_rows(s):
    """Stock's layer normalisation gives the bias for these."""
    s.needs_opset(17)
    sizes = [s.batch(), s.size(1, 20), s.pick(3, 49, 384, 5000)]

    def rows(shape):
        levels = s.rng.standard_normal([*shape[:-1], 1]) * s.pick(1, 1e4, 1e37)
        return np.broadcast_to(levels, shape)

    scale, bias = (s.constant(s.rng.standard_normal(sizes[-1])) for _ in range(2))
    return s.op("LayerNormalization", s.input(sizes, values=rows), scale, bias, epsilon=1e-12)


@generates("region")
def stale_output(s):
    """An output that other nodes read, whatever it declares."""
    s.needs_opset(13)
    x = s.input([s.size(2, 9), s.size(2, 9)])
    p = s.op("Softmax", x)
    count = s.op("Cast", s.op("Shape", p), to=1)
    s.declares_shapes = True
    return [p, s.op("Concat", p, x, axis=s.between(0, 1)), s.op("Sqrt", count)]


@generates("region")
def best_class(s):
    """On whole numbers, which tie."""
    sizes = [s.size(1, 3), s.size(2, 20), s.size(1, 20)]
    x = s.op("Relu", s.input(sizes, values=lambda shape: s.rng.integers(-3, 4, shape)))
    ties = {"select_last_index": s.between(0, 1)} if s.opset >= 12 else {}
    index = s.op(
        s.pick("ArgMax", "ArgMin"), x, axis=s.between(0, 2), keepdims=s.between(0, 1), **ties
    )
    return [index, s.op("Neg", s.op("Cast", index, to=1))][: s.between(1, 2)]
