"""What we write is read by more than onnxruntime."""

import onnx
import onnxruntime as ort
import onnxslim
import pytest
from onnx.reference import ReferenceEvaluator

from poolsmith import convert
from poolsmith.graph.native_names import written_name
from poolsmith.operators import OPERATORS
from poolsmith.rewrite import Reason
from tests.rewrite.checking import assert_close, build, feeds_for, ops, refusal, run

X = "float[2, 3, H, W] x"
BODIES = {
    "attributes that only one call has": """
        a = MaxPool<kernel_shape = [2, 2], dilations = [2, 1]>(x)
        b = MaxPool<kernel_shape = [2, 2], strides = [2, 2], ceil_mode = 1>(a)
        y = AveragePool<kernel_shape = [2, 2]>(b)""",
    "pads by rule beside pads by number": """
        a = AveragePool<kernel_shape = [3, 3], strides = [2, 2], auto_pad = "SAME_UPPER">(x)
        b = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(a)
        y = AveragePool<kernel_shape = [2, 2]>(b)""",
    "no axes": "y = ReduceSum<noop_with_empty_axes = 1>(x)",
    "a scalar": "a = ReduceMax<keepdims = 0>(x) y = ReduceL1(a)",
    "an unknown rank": "a = Squeeze(x) y = ReduceMean<keepdims = 0>(a)",
}


@pytest.mark.parametrize("opset", [13, 19])
@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)
def test_the_reference_evaluator_and_onnxslim_take_a_written_model(body, opset):
    source = build(X, body, opset=opset)
    source.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    written, feeds = convert(source), feeds_for(source)
    assert all(op[0] == "@" for op in ops(written).split() if op != "Squeeze")
    expected = run(source, feeds)
    assert_close(ReferenceEvaluator(written).run(None, feeds), expected)
    assert_close(run(onnxslim.slim(written), feeds, native=True), expected)


def test_a_reduction_without_axes_does_not_share_a_body_with_one_that_has_some():
    model = build(X, "a = ReduceSum(x, last) y = ReduceSum<noop_with_empty_axes = 1>(a)", last=[3])
    assert ops(convert(model)) == "@ReduceSum ReduceSum"
    assert refusal(model, "plain", site=1) is Reason.NO_AXES


def test_no_written_name_is_that_of_a_stock_operator():
    schemas = ort.capi.onnxruntime_pybind11_state.get_all_operator_schema()
    assert not {schema.name for schema in schemas} & set(map(written_name, OPERATORS))
