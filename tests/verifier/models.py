"""Small models to plant faults in. Each node is named after its first output."""

import numpy as np
import onnx
from onnx import numpy_helper

from tests.graph.builders import parse


def build(text, opset=18, **weights):
    model = parse(text, opset)
    for node in model.graph.node:
        node.name = f"{node.output[0]}_node"
    tensors = (numpy_helper.from_array(np.asarray(array), name) for name, array in weights.items())
    model.graph.initializer.extend(tensors)
    return model


def normal(*shape, seed=0, scale=0.3):
    return np.random.default_rng(seed).standard_normal(shape, np.float32) * np.float32(scale)


def cnn(*, count_include_pad=0, kernel=3, zero_padding=False, weight_gain=1.0, tail=0.3):
    """With a small `tail`, the last layers leave almost nothing of their input."""
    pads = ", ".join([str(kernel // 2)] * 4)
    peak = f"peak = MaxPool<kernel_shape = [{kernel}, {kernel}], pads = [{pads}]>(c1)"
    if zero_padding:
        peak = "padded = Pad(c1, border) peak = MaxPool<kernel_shape = [3, 3]>(padded)"
    return build(
        f"""cnn (float[n, 3, 12, 12] x) => (float[n, 5] y) {{
            c1 = Conv<pads = [1, 1, 1, 1]>(x, w1)
            {peak}
            c2 = Conv<pads = [1, 1, 1, 1]>(peak, w2)
            r2 = Relu(c2)
            smooth = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1],
                                 count_include_pad = {count_include_pad}>(r2)
            c3 = Conv(smooth, w3, b3)
            t3 = Tanh(c3)
            c4 = Conv(t3, w3, b3)
            mean = GlobalAveragePool(c4)
            flat = Flatten(mean)
            y = MatMul(flat, w5)
        }}""",
        w1=normal(8, 3, 3, 3),
        w2=normal(8, 8, 3, 3, seed=2) * np.float32(weight_gain),
        w3=normal(8, 8, 1, 1, seed=3, scale=tail),
        b3=normal(8, seed=4),
        w5=normal(8, 5, seed=5),
        border=[0, 0, 1, 1, 0, 0, 1, 1],
    )


def attention(*, masked=True, fill=-1e4):
    """Its second input has no telling name."""
    return build(
        f"""attention (int64[n, t] ids, int64[n, t] second) => (float[n, t, 8] y) {{
            tokens = Gather(table, ids)
            keys = Transpose<perm = [0, 2, 1]>(tokens)
            scores = MatMul(tokens, keys)
            row = Unsqueeze(second, axes)
            real = Cast<to = 1>(row)
            hidden = Sub(one, real)
            penalty = Mul(hidden, fill)
            {"biased = Add(scores, penalty)" if masked else ""}
            shares = Softmax({"biased" if masked else "scores"})
            y = MatMul(shares, tokens)
        }}""",
        table=normal(50, 8),
        axes=[1],
        one=np.float32(1),
        fill=np.float32(fill),
    )


def centering(axes):
    return build(
        """centering (float[n, 6, 6] x) => (float[n, 6, 6] y) {
            soft = Tanh(x)
            mean = ReduceMean(soft, axes)
            y = Sub(soft, mean)
        }""",
        axes=axes,
    )


def quantized(pool, *, scale=0.05, zero_point=128):
    """`pool` turns the codes `q` into the codes `pooled`."""
    return build(
        f"""quantized (float[1, 8, 16, 16] x) => (float[1, 8, 1, 1] y) {{
            q = QuantizeLinear(x, step, zero)
            {pool}
            back = DequantizeLinear(pooled, step, zero)
            mean = GlobalAveragePool(back)
            codes = QuantizeLinear(mean, step, zero)
            y = DequantizeLinear(codes, step, zero)
        }}""",
        step=np.float32(0.05),
        zero=np.uint8(128),
        pool_step=np.float32(scale),
        pool_zero=np.uint8(zero_point),
    )


def chain(*nodes, x="float[2, 4, 6, 6]", y="float[]", **weights):
    return build(f"chain ({x} x) => ({y} y) {{ {' '.join(nodes)} }}", **weights)


def anonymous(model):
    """The same model with unnamed nodes, and new names for all but its inputs and outputs."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    names = {value.name: value.name for value in (*copy.graph.input, *copy.graph.output)}
    for tensor in copy.graph.initializer:
        tensor.name = names.setdefault(tensor.name, f"t{len(names)}")
    for node in copy.graph.node:
        node.name = ""
        for values in (node.input, node.output):
            values[:] = [names.setdefault(name, f"t{len(names)}") for name in values]
    return copy
