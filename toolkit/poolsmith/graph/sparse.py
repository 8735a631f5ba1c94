"""Sparse constants, which onnx-ir cannot hold. In a loaded model they pass for dense ones.

On the way in and out, each travels as a `TensorProto` of its name, type and shape, with the
sparse tensor packed inside.
"""

from collections.abc import Iterable
from math import prod

import numpy as np
import onnx
import onnx_ir as ir

from poolsmith.errors import PoolsmithError
from poolsmith.specs import Array

_MARK = "poolsmith.sparse"


class SparseTensor(ir.serde.TensorProtoTensor):
    """Expanded only if its values are read."""

    def numpy(self) -> Array:
        return _expanded(_unpacked(self.raw))

    def tobytes(self) -> bytes:
        return ir.tensor(self.numpy()).tobytes()


def is_packed(tensor: onnx.TensorProto) -> bool:
    return tensor.doc_string == _MARK


def pack(graphs: Iterable[onnx.GraphProto], constants: Iterable[onnx.AttributeProto]) -> None:
    """Packs sparse initializers, and those attributes of Constant nodes that are sparse."""
    for graph in graphs:
        graph.initializer.extend(map(_packed, graph.sparse_initializer))
        graph.ClearField("sparse_initializer")
    for attribute in constants:
        if attribute.HasField("sparse_tensor"):
            packed = _packed(attribute.sparse_tensor)
            attribute.CopyFrom(onnx.helper.make_attribute("value", packed))


def unpack(graphs: Iterable[onnx.GraphProto], constants: Iterable[onnx.AttributeProto]) -> None:
    for graph in graphs:
        for index in reversed(range(len(graph.initializer))):
            if is_packed(graph.initializer[index]):
                graph.sparse_initializer.insert(0, _unpacked(graph.initializer.pop(index)))
        # onnx-ir declares each initializer to be a dense tensor.
        names = {sparse.values.name for sparse in graph.sparse_initializer}
        for index in reversed(range(len(graph.value_info) if names else 0)):
            if graph.value_info[index].name in names:
                del graph.value_info[index]
    for attribute in constants:
        if is_packed(attribute.t):
            attribute.CopyFrom(onnx.helper.make_attribute("sparse_value", _unpacked(attribute.t)))


def expand(tensors: Iterable[onnx.TensorProto]) -> None:
    for tensor in filter(is_packed, tensors):
        tensor.CopyFrom(onnx.numpy_helper.from_array(_expanded(_unpacked(tensor)), tensor.name))


def _packed(sparse: onnx.SparseTensorProto) -> onnx.TensorProto:
    _entries(sparse)
    return onnx.TensorProto(
        name=sparse.values.name,
        data_type=sparse.values.data_type,
        dims=sparse.dims,
        doc_string=_MARK,
        string_data=[sparse.SerializeToString()],
    )


def _unpacked(tensor: onnx.TensorProto) -> onnx.SparseTensorProto:
    sparse = onnx.SparseTensorProto()
    sparse.ParseFromString(tensor.string_data[0])
    sparse.values.name = tensor.name
    return sparse


def _expanded(sparse: onnx.SparseTensorProto) -> Array:
    positions, values = _entries(sparse)
    dense = np.full(prod(sparse.dims), b"" if values.dtype.kind in "OS" else 0, values.dtype)
    dense[positions] = values
    return dense.reshape(sparse.dims)


def _entries(sparse: onnx.SparseTensorProto) -> tuple[Array, Array]:
    """Flat positions, and the values there."""
    try:
        values = ir.serde.deserialize_tensor(sparse.values).numpy()
        if not values.size:
            return np.zeros(0, np.int64), values.ravel()
        indices = ir.serde.deserialize_tensor(sparse.indices).numpy()
        dims = tuple(sparse.dims) if indices.ndim == 2 else (prod(sparse.dims),)
        coordinates = indices.reshape(values.size, len(dims)).T
        return np.asarray(np.ravel_multi_index(tuple(coordinates), dims)), values.ravel()
    except (ValueError, TypeError) as error:
        raise PoolsmithError(f"sparse tensor '{sparse.values.name}' is corrupt: {error}") from error
