"""The windows that our operators slide, which are onnxruntime's where those are not the text's."""

from dataclasses import replace

from poolsmith.specs import PoolKind, PoolSpec, Spec
from poolsmith.specs.onnx import POOLS, Attributes, infer, pool_spec


def native_spec(op_type: str, attributes: Attributes, shape: tuple[int, ...]) -> Spec:
    """What our stand-in for the stock `op_type` computes on an input of this shape."""
    if op_type in POOLS:
        return native_pool_spec(POOLS[op_type], attributes, shape)
    return infer(op_type, attributes, shape)


def native_pool_spec(kind: PoolKind, attributes: Attributes, shape: tuple[int, ...]) -> PoolSpec:
    spec = pool_spec(kind, attributes, shape)
    clip_kernel = bool(attributes.get("clip_kernel"))
    windows = (
        window.as_run(shape[axis], clip_kernel=clip_kernel)
        for axis, window in zip(spec.spatial_axes, spec.windows, strict=True)
    )
    return replace(spec, windows=tuple(windows))
