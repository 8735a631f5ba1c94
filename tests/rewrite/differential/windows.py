"""Random pools, and inputs for them."""

POOLS = ("MaxPool", "AveragePool", "LpPool")
GLOBAL_POOLS = ("GlobalMaxPool", "GlobalAveragePool", "GlobalLpPool")
_HAS_CEIL_MODE = {"MaxPool": 10, "AveragePool": 10, "LpPool": 18}
_HAS_DILATIONS = {"MaxPool": 10, "AveragePool": 19, "LpPool": 18}
_BEYOND_ANY_KERNEL = 13


def spatial_rank(s):
    return s.pick(1, 2, 2, 3)


def image_sizes(s, rank, *, fixed=False):
    """Batch, channels and `rank` more."""
    # onnxruntime's blocked pools crash if the input is shorter than the kernel.
    if rank == 2 and s.chance(0.15):
        plane = [s.size(_BEYOND_ANY_KERNEL, 15, least=_BEYOND_ANY_KERNEL) for _ in range(rank)]
        return [s.batch(), 16, *plane]
    channels = 16 if rank == 1 and s.chance(0.3) else s.size(2, 3, fixed=s.chance(0.8))
    return [s.batch(), channels, *(s.size(5, 9, fixed=fixed) for _ in range(rank))]


def window(s, op, rank, *, kernels=(1, 4), keeps_shape=False):
    """A pool's attributes. With `keeps_shape`, most of them keep it."""
    keeps_shape = keeps_shape and not s.rarely()
    kernel = [s.between(*kernels) for _ in range(rank)]
    attributes, dilations = {"kernel_shape": kernel}, [1] * rank
    if not keeps_shape and s.chance(0.6):
        attributes["strides"] = [s.between(1, 3) for _ in kernel]
    if s.opset >= _HAS_DILATIONS[op] and s.chance(0.15):
        attributes["dilations"] = dilations = [s.between(1, 2 + (k < 3)) for k in kernel]
    if s.opset >= _HAS_CEIL_MODE[op] and s.chance(0.25):
        attributes["ceil_mode"] = 1
    if op == "AveragePool" and s.chance(0.5):
        attributes["count_include_pad"] = 1
    if op == "LpPool" and s.chance(0.5):
        attributes["p"] = s.between(1, 3)
    if s.chance(0.2):
        attributes["auto_pad"] = s.pick("SAME_UPPER", "SAME_LOWER", *["VALID"] * (not keeps_shape))
    elif keeps_shape:
        totals = [(k - 1) * d for k, d in zip(kernel, dilations, strict=True)]
        attributes["pads"] = [t // 2 for t in totals] + [t - t // 2 for t in totals]
    elif s.chance(0.6):
        pads = [s.between(0, k - 1) for k in kernel * 2]
        attributes["pads"] = pads[:rank] * 2 if s.chance(0.5) else pads
    return attributes


def any_pool(s, x, rank, ops=POOLS + GLOBAL_POOLS):
    op = s.pick(*ops)
    return s.op(op, x, **(window(s, op, rank) if op in POOLS else {}))


def maybe_padded(s, x, rank, dtype="float32"):
    """onnxruntime folds a Pad of zeros into some pools."""
    if not s.chance(0.15):
        return x
    return s.pad(x, [0, 0, *[s.between(0, 2)] * rank] * 2, dtype=dtype)


def to_channels_first(rank):
    return [0, rank + 1, *range(1, rank + 1)]


def to_channels_last(rank):
    return [0, *range(2, rank + 2), 1]
