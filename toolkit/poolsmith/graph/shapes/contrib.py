"""The shapes of onnxruntime's own operators, which ONNX does not know, in standard operators.

Only types and shapes matter here: nothing is ever run.
"""

# The standard operator with the same first output, and which of the inputs it takes.
EQUIVALENTS = {
    **dict.fromkeys(
        (
            *("BiasAdd", "BiasGelu", "BiasSoftmax", "FastGelu", "Gelu", "GroupNorm", "QuickGelu"),
            *("QLinearLeakyRelu", "QLinearSigmoid", "QLinearSoftmax", "RotaryEmbedding"),
        ),
        ("Identity", slice(1)),
    ),
    "DequantizeLinear": ("DequantizeLinear", slice(None)),
    "DynamicQuantizeMatMul": ("MatMul", slice(2)),
    "FusedConv": ("Conv", slice(2)),
    "FusedGemm": ("Gemm", slice(2)),
    "FusedMatMul": ("MatMul", slice(2)),
    "QGemm": ("Gemm", slice(0, 4, 3)),
    "QLinearAdd": ("Add", slice(0, 4, 3)),
    "QLinearAveragePool": ("AveragePool", slice(1)),
    "QLinearConcat": ("Concat", slice(2, None, 3)),
    "QLinearGlobalAveragePool": ("GlobalAveragePool", slice(1)),
    "QLinearMul": ("Mul", slice(0, 4, 3)),
    "QuantizeLinear": ("QuantizeLinear", slice(None)),
}

_SKIP_NORMALIZATION = """(x) => (y, mean, inverse_deviation, sum) {
    y = Identity(x)
    sum = Identity(x)
    last = Constant<value_ints = [-1]>()
    statistic = ReduceMean(x, last)
    mean = Cast<to = 1>(statistic)
    inverse_deviation = Identity(mean)
}"""

_BATCH_SEQUENCE_ANY = """(query) => (y) {
    leading = Shape<end = 2>(query)
    noise = RandomUniform<shape = [1]>()
    any = Cast<to = 7>(noise)
    sizes = Concat<axis = 0>(leading, any)
    zeros = ConstantOfShape(sizes)
    y = CastLike(zeros, query)
}"""

# Functions of an operator's first inputs that give its first outputs.
FUNCTIONS = {
    "Attention": """(x, weights) => (y) {
        projected = MatMul(x, weights)
        query, key, y = Split<axis = -1, num_outputs = 3>(projected)
    }""",
    "EmbedLayerNormalization": """(ids, segments, words) => (y, mask_index, sum) {
        y = Gather(words, ids)
        sum = Identity(y)
        last = Constant<value_ints = [-1]>()
        mask_index = ReduceMax<keepdims = 0>(ids, last)
    }""",
    "GroupQueryAttention": _BATCH_SEQUENCE_ANY,
    "MatMulIntegerToFloat": """(a, b, scale) => (y) {
        product = MatMulInteger(a, b)
        y = CastLike(product, scale)
    }""",
    "MatMulNBits": """<N> (x) => (y) {
        leading = Shape<end = -1>(x)
        columns = Constant<value_int: int = @N>()
        first = Constant<value_ints = [0]>()
        last = Unsqueeze(columns, first)
        sizes = Concat<axis = 0>(leading, last)
        zeros = ConstantOfShape(sizes)
        y = CastLike(zeros, x)
    }""",
    "MultiHeadAttention": _BATCH_SEQUENCE_ANY,
    "QAttention": """(x, weights, bias) => (y) {
        product = MatMulInteger(x, weights)
        projected = CastLike(product, bias)
        query, key, y = Split<axis = -1, num_outputs = 3>(projected)
    }""",
    "SkipLayerNormalization": _SKIP_NORMALIZATION,
    "SkipSimplifiedLayerNormalization": _SKIP_NORMALIZATION,
    "UnevenAttention": _BATCH_SEQUENCE_ANY,  # Attention with `qkv_hidden_sizes`.
}
