"""Small float32 models, their copies as onnxruntime's converters write them, and edits to those."""

from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import numpy as np
import onnx
import onnx_ir as ir
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16

from poolsmith import verify
from tests.verifier.models import build, normal

LOWEST = np.finfo(np.float32).min


def cnn():
    gains = np.geomspace(0.4, 2.5, 16, dtype=np.float32).reshape(-1, 1, 1, 1)
    return build(
        """cnn (float[1, 3, 16, 16] x) => (float[1, 10] y) {
            c1 = Conv<pads = [1, 1, 1, 1]>(x, w1, b1)
            r1 = Relu(c1)
            peak = MaxPool<kernel_shape = [2, 2]>(r1)
            c2 = Conv<pads = [1, 1, 1, 1]>(peak, w2, b2)
            r2 = Relu(c2)
            c3 = Conv(r2, w3, b3)
            sum = Add(c3, peak)
            r3 = Clip(sum, zero, six)
            smooth = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(r3)
            mean = GlobalAveragePool(smooth)
            flat = Flatten(mean)
            y = Gemm<transB = 1>(flat, w4, b4)
        }""",
        w1=normal(16, 3, 3, 3),
        w2=normal(16, 16, 3, 3, seed=2, scale=0.06) * gains,
        w3=normal(16, 16, 1, 1, seed=3),
        w4=normal(10, 16, seed=4),
        **{f"b{n}": normal(size, seed=10 + n) for n, size in enumerate((16, 16, 16, 10), 1)},
        zero=np.float32(0),
        six=np.float32(6),
    )


def encoder(*, outlier=0, offset=0):
    """`outlier` leaves one MatMul few codes for its input; `offset` is squared in the norm."""
    spike = (np.arange(32) == 7).astype(np.float32)
    return build(
        """encoder (int64[1, 16] ids, int64[1, 16] mask) => (float[1, 16, 32] y) {
            x = Gather(table, ids)
            keep = Cast<to = 1>(mask)
            hide = Sub(one, keep)
            penalty = Mul(hide, lowest)
            q = MatMul(x, wq)
            k = MatMul(x, wk)
            v = MatMul(x, wv)
            kt = Transpose<perm = [0, 2, 1]>(k)
            scores = MatMul(q, kt)
            masked = Add(scores, penalty)
            shares = Softmax(masked)
            mixed = MatMul(shares, v)
            spiked = Add(mixed, spike)
            dense = MatMul(spiked, wo)
            shifted = Add(dense, bias)
            square = Pow(shifted, two)
            power = ReduceMean(square, last)
            safe = Add(power, epsilon)
            root = Sqrt(safe)
            y = Div(shifted, root)
        }""",
        table=normal(50, 32, scale=1),
        **{f"w{name}": normal(32, 32, seed=n, scale=0.15) for n, name in enumerate("qkv", 1)},
        wo=normal(32, 32, seed=4) / (1 + outlier * spike[:, None]),
        spike=outlier * spike,
        bias=normal(32, seed=5) + offset * spike,
        one=np.float32(1),
        two=np.float32(2),
        lowest=LOWEST,
        epsilon=np.float32(1e-12),
        last=[-1],
    )


def sample(model, seed=0):
    rng = np.random.default_rng(seed)
    if model.graph.name == "encoder":
        return {"ids": rng.integers(0, 50, (1, 16)), "mask": np.int64([np.arange(16) < 12])}
    shape = [dim.dim_value for dim in model.graph.input[0].type.tensor_type.shape.dim]
    return {"x": rng.standard_normal(shape, np.float32)}


def half(model, **options):
    return convert_float_to_float16(duplicate(model), **options)


def bfloat(model):
    copy = duplicate(model)
    for tensor in copy.graph.initializer:
        if tensor.data_type == TensorProto.FLOAT:
            values = numpy_helper.to_array(tensor).clip(-3.38e38, 3.38e38)
            narrow = values.astype(ir.DataType.BFLOAT16.numpy())
            tensor.CopyFrom(numpy_helper.from_array(np.asarray(narrow), tensor.name))
    for value in (*copy.graph.input, *copy.graph.output):
        if value.type.tensor_type.elem_type == TensorProto.FLOAT:
            value.type.tensor_type.elem_type = TensorProto.BFLOAT16
    for node in copy.graph.node:
        if node.op_type == "Cast":
            node.attribute[0].i = TensorProto.BFLOAT16
    return copy


def quantized(model, *, is_static, **options):
    """With `reduce_range`, so that no CPU's sums saturate."""
    feeds = (sample(model, seed) for seed in range(1, 9))
    reader = [SimpleNamespace(get_next=partial(next, feeds, None))] if is_static else []
    quantize = quantization.quantize_static if is_static else quantization.quantize_dynamic
    with TemporaryDirectory() as folder:
        a, b = Path(folder, "a.onnx"), Path(folder, "b.onnx")
        onnx.save(model, a)
        quantize(a, b, *reader, reduce_range=True, **options)
        return onnx.load(b)


_UINT8 = quantization.QuantType.QUInt8
_QDQ = partial(quantized, is_static=True)
_QOPERATOR = partial(_QDQ, quant_format=quantization.QuantFormat.QOperator, activation_type=_UINT8)
_DYNAMIC = partial(quantized, is_static=False, weight_type=_UINT8)
KINDS = {
    "half": ("float16", half),
    "half_inside": ("float16", partial(half, keep_io_types=True)),
    "half_in_part": ("float16", partial(half, op_block_list=["MaxPool", "Softmax", "Pow"])),
    "bfloat": ("bfloat16", bfloat),
    "dynamic": ("int8", _DYNAMIC),
    "dynamic_per_channel": ("int8", partial(_DYNAMIC, per_channel=True)),
    "qdq": ("int8", _QDQ),
    "qdq_per_channel": ("int8", partial(_QDQ, per_channel=True)),
    "qdq_symmetric": ("int8", partial(_QDQ, extra_options={"ActivationSymmetric": True})),
    "qdq_dedicated": ("int8", partial(_QDQ, extra_options={"DedicatedQDQPair": True})),
    "qoperator": ("int8", _QOPERATOR),
    "qoperator_per_channel": ("int8", partial(_QOPERATOR, per_channel=True)),
}


def converted(model, kind):
    return onnx.load_from_string(_converted(model.SerializeToString(), kind))


@cache
def _converted(model, kind):
    return KINDS[kind][1](onnx.load_from_string(model)).SerializeToString()


def judged(a, b, kind, **options):
    return verify(a, b, precision=KINDS[kind][0], **{"inputs": sample(a)} | options)


def duplicate(model):
    return onnx.load_from_string(model.SerializeToString())


def node_of(model, result):
    """The node that stands for the one that gives `result` in the source."""
    names = (f"{result}_node", f"{result}_node_quant")
    return next(node for node in model.graph.node if node.name in names)


def change(model, name, how):
    tensor = next(tensor for tensor in model.graph.initializer if tensor.name == name)
    old = numpy_helper.to_array(tensor)
    tensor.CopyFrom(numpy_helper.from_array(np.asarray(how(old)).astype(old.dtype), name))


def set_input(model, result, index, array):
    model.graph.initializer.append(numpy_helper.from_array(np.asarray(array), "planted"))
    node_of(model, result).input[index] = "planted"


def set_attribute(model, result, name, value):
    node_of(model, result).attribute.append(helper.make_attribute(name, value))
