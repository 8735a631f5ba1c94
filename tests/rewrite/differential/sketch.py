"""A random model under construction. It varies by itself whatever does not depend on the rule."""

from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

OPSETS = (7, 9, 11, 12, 13, 13, 17, 18, 18, 19, 19, 21, 22)
_AXES_BECOME_AN_INPUT = {"ReduceSum": 13, "Squeeze": 13, "Unsqueeze": 13}
_COMMUTATIVE = ("Add", "Equal", "Max", "Mul")


@dataclass(frozen=True)
class Size:
    """A dynamic size, with its value in each of the two runs."""

    name: str
    runs: tuple[int, int]


class Sketch:
    def __init__(self, rng):
        self.rng = rng
        self.opset = self.pick(*OPSETS)
        self.feeds = ({}, {})
        self._dynamic = self.pick(0, 0, 0.3, 0.6, 1)
        self._quantized = 0.7 * self.chance(0.15)
        self._naming = self.pick("symbols", "symbols", "symbols", -1, None)
        self.declares_shapes = self.chance(0.3)
        self._has_flat_rows = self.chance(0.15)
        self._near_half_limit = self.chance(0.4)
        self._inputs, self._constants, self._nodes = [], [], []
        self._seen = set()
        self._count = 0

    # Chance.

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def between(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def chance(self, probability):
        return self.rng.random() < probability

    def rarely(self):
        """For a change that should make the rule refuse."""
        return self.chance(0.06)

    def needs_opset(self, least):
        """Call it before the first node."""
        while self.opset < least:
            self.opset = self.pick(*OPSETS)

    # Values.

    def size(self, low, high, *, least=1, fixed=False):
        """If dynamic, it is now and then as small as `least` in the second run."""
        first = self.between(low, high)
        if fixed or not self.chance(self._dynamic):
            return first
        second = self.pick(least, self.between(least, high), self.between(low, 2 * high))
        return Size(self._name("n"), (first, second))

    def batch(self):
        return self.size(1, 3, least=0)

    def input(self, sizes, dtype="float32", *, values=None):
        """`values(shape)` replaces the usual random data."""
        if dtype == "float32" and sizes and not values and self._is_quantized():
            codes = self.pick("int8", "uint8")
            return self.op("DequantizeLinear", self.input(sizes, codes), *self._coding(codes))
        name, dtype = self._name("x"), np.dtype(dtype)
        for run, feeds in enumerate(self.feeds):
            shape = [self._fed(size, run) for size in sizes]
            feeds[name] = np.asarray(values(shape) if values else self._data(shape, dtype), dtype)
        self._seen.update(sizes)
        declared = [self._declared(size) for size in sizes]
        element = helper.np_dtype_to_tensor_dtype(dtype)
        self._inputs.append(helper.make_tensor_value_info(name, element, declared))
        return self._obscured(name, sizes)

    def constant(self, value, dtype="float32"):
        tensor = numpy_helper.from_array(np.asarray(value, dtype), self._name("c"))
        if self.opset >= 9 and self.chance(0.3):
            return self.op("Constant", value=tensor)
        self._constants.append(tensor)
        return tensor.name

    def integers(self, *values):
        return self.constant(values, "int64")

    def scalar(self, value, dtype="float32"):
        """One number, whose rank is now and then high enough to add an axis."""
        rank = self.between(2, 6) if self.chance(0.03) else self.pick(0, 0, 0, 1)
        return self.constant(np.full([1] * rank, value), dtype)

    # Nodes.

    def op(self, op_type, *inputs, outputs=1, **attributes):
        domain, _, op_type = op_type.rpartition(".")
        if op_type in _COMMUTATIVE and self.chance(0.3):
            inputs = inputs[::-1]
        names = [self._name("v") for _ in range(outputs)]
        self._nodes.append(helper.make_node(op_type, inputs, names, domain=domain, **attributes))
        return names[0] if outputs == 1 else names

    def over(self, op_type, x, axes, **attributes):
        """A reduction, a Squeeze or an Unsqueeze, as this opset spells it."""
        if not axes:
            return self.op(op_type, x, **attributes)
        if self.opset < _AXES_BECOME_AN_INPUT.get(op_type, 18):
            return self.op(op_type, x, axes=list(axes), **attributes)
        return self.op(op_type, x, self.integers(*axes), **attributes)

    def square(self, x, dtype="float32"):
        return (
            self.op("Mul", x, x) if self.chance(0.5) else self.op("Pow", x, self.scalar(2, dtype))
        )

    def slice(self, x, axis, start, end):
        if self.opset < 10:
            return self.op("Slice", x, axes=[axis], starts=[start], ends=[end])
        return self.op("Slice", x, *map(self.integers, (start, end, axis)))

    def pad(self, x, pads, value=0.0, mode="constant", dtype="float32"):
        if self.opset < 11:
            return self.op("Pad", x, pads=pads, value=float(value), mode=mode)
        fill = [self.constant(value, dtype)] if value or self.chance(0.5) else []
        return self.op("Pad", x, self.integers(*pads), *fill, mode=mode)

    def model(self, *results):
        """Some inner values become outputs too, and some declare a shape that may be stale."""
        if self._is_quantized():
            coding = self._coding(self.pick("int8", "uint8"))
            results = [self.op("QuantizeLinear", results[0], *coding), *results[1:]]
        inner = [n.output[0] for n in self._nodes if n.op_type != "Constant"]
        extra = [self.pick(*inner)] if self.chance(0.15) else []
        outputs = [onnx.ValueInfoProto(name=name) for name in dict.fromkeys([*results, *extra])]
        graph = helper.make_graph(self._nodes, "sketch", self._inputs, outputs, self._constants)
        imports = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(graph, ir_version=10, opset_imports=imports)
        if self.declares_shapes:
            self._declare_first_shapes(model)
        return model

    def _is_quantized(self):
        return self.opset >= 10 and self.chance(self._quantized)

    def _coding(self, dtype):
        return self.constant(0.02), self.constant(128 * (dtype == "uint8"), dtype)

    def _declare_first_shapes(self, model):
        fixed = onnx.ModelProto.FromString(model.SerializeToString())
        for info in fixed.graph.input:
            for dim, size in zip(
                info.type.tensor_type.shape.dim, self.feeds[0][info.name].shape, strict=True
            ):
                dim.dim_value = size
        inferred = onnx.shape_inference.infer_shapes(fixed, data_prop=True).graph
        outputs = {info.name: info for info in model.graph.output}
        for info in (*inferred.value_info, *inferred.output):
            if info.name not in outputs:
                model.graph.value_info.append(info)
            elif info.type.tensor_type.elem_type and self.chance(0.5):
                outputs[info.name].CopyFrom(info)
                for dim in outputs[info.name].type.tensor_type.shape.dim:
                    if self.chance(0.2):  # Left over from an export at another size.
                        dim.dim_value = 1

    def _obscured(self, x, sizes):
        """Now and then behind a node that inference cannot see through, as in a real model."""
        dynamic = [axis for axis, size in enumerate(sizes) if isinstance(size, Size)]
        if dynamic and self.chance(0.2):
            return self.slice(x, self.pick(*dynamic), 0, 1000)
        # It loses the rank. Where it would change it too, older onnxruntimes abort in a pool.
        keeps_rank = not any(1 in feeds[x].shape for feeds in self.feeds)
        return self.over("Squeeze", x, []) if dynamic and keeps_rank and self.chance(0.1) else x

    def _fed(self, size, run):
        if not isinstance(size, Size):
            return size
        # onnxruntime lets two inputs differ in a size that they name alike.
        return 1 if run and size in self._seen and self.chance(0.15) else size.runs[run]

    def _declared(self, size):
        if not isinstance(size, Size):
            return size
        return size.name if self._naming == "symbols" else self._naming

    def _data(self, shape, dtype):
        if dtype.kind == "f":
            x = self.rng.standard_normal(shape)
            if self._has_flat_rows and x.size and shape:
                x = np.where(self.rng.random(shape[:-1])[..., None] < 0.7, x[..., :1], x)
            # Sums and products of these overflow, unless onnxruntime keeps them in float32.
            is_large = dtype == np.float16 and self._near_half_limit
            return np.clip(x * self.pick(300, 30_000), -65504, 65504) if is_large else x
        if dtype.kind == "b":
            return self.rng.random(shape) < 0.3
        if dtype.itemsize == 1:
            return self.rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape)
        return self.rng.integers(-3, 4, shape)

    def _name(self, stem):
        self._count += 1
        return f"{stem}{self._count}"
