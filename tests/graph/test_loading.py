import io
import pickle
import zipfile

import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from poolsmith import PoolsmithError
from poolsmith.graph import attributes_of, load_model, to_proto
from poolsmith.graph.validation import MAX_RANK, MAX_SUBGRAPH_DEPTH
from tests.graph.builders import computes_like_weighted_model, nested_model, parse, weighted_model

CLEAN = weighted_model().SerializeToString()


def checkpoint():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps({}))
    return content.getvalue()


@pytest.mark.parametrize("name", ["a b.onnx", "modèle 模型.onnx", "A.ONNX", "no_extension"])
def test_any_file_name_loads(tmp_path, name):
    (tmp_path / name).write_bytes(CLEAN)
    assert computes_like_weighted_model(to_proto(load_model(tmp_path / name)))


@pytest.mark.parametrize("name", ["m.onnxtxt", "M.ONNXTXT"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_text_loads_as_windows_saves_it(tmp_path, name, encoding, newline):
    (tmp_path / name).write_text(onnx.printer.to_text(weighted_model()), encoding, newline=newline)
    assert computes_like_weighted_model(to_proto(load_model(tmp_path / name)))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("m.onnx", b"", "empty"),
        ("m.onnx", CLEAN[: len(CLEAN) // 2], "truncated"),
        ("m.onnx", CLEAN[:2], "truncated"),
        ("m.onnx", b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "Git LFS"),
        ("m.pt", checkpoint(), "PyTorch"),
        ("m.pth", pickle.dumps({}, protocol=2), "PyTorch"),
        ("m.ort", b"\x14\0\0\0ORTM\0\0", ".ort format"),
        ("m.onnxtxt", b"<ir_version: 9> g (float x) => (", "not valid onnxtxt: [ParseError"),
        ("m.onnxtxt", CLEAN, "not valid onnxtxt"),
        ("m.json", b"{", "not valid json"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_refused_by_name_and_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(PoolsmithError) as refusal:
        load_model(tmp_path / name)
    assert name in str(refusal.value)
    assert cause in str(refusal.value)


def test_missing_file_and_folder_are_refused(tmp_path):
    with pytest.raises(PoolsmithError, match=r"absent\.onnx: No such file"):
        load_model(tmp_path / "absent.onnx")
    with pytest.raises(PoolsmithError, match="Is a directory"):
        load_model(tmp_path)


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("y = Relu(nowhere)", "nothing produces 'nowhere'"),
        ("z = Relu(x)", "nothing produces the output 'y'"),
        ("y = Relu(z) z = Relu(y)", "cycle"),
        ("y = Relu(x) y = Neg(x)", "redeclared"),
        ("[pool] y = MaxPool(x)", "MaxPool node 'pool'.*kernel_shape"),
        ("y = NoSuchOperator(x)", "NoSuchOperator"),
    ],
)
def test_invalid_graphs_are_refused(nodes, cause):
    with pytest.raises(PoolsmithError, match=cause):
        load_model(parse(f"g (float[1, 1, 4] x) => (float[1, 1, 4] y) {{ {nodes} }}"))


def test_unsorted_nodes_and_unknown_domains_load():
    model = load_model(parse("g (float[1] x) => (float[1] y) { y = Relu(z) z = other.Thing(x) }"))
    assert [node.op_type for node in model.graph] == ["Thing", "Relu"]


def test_a_model_proto_is_not_shared():
    source = weighted_model()
    load_model(source).graph.initializers["weights"].name = "renamed"
    assert source == weighted_model()


@pytest.mark.parametrize("depth", [MAX_SUBGRAPH_DEPTH + 1, 60])
def test_depth_is_limited(tmp_path, depth):
    onnx.save(nested_model(MAX_SUBGRAPH_DEPTH), tmp_path / "deep.onnx")
    load_model(tmp_path / "deep.onnx")
    onnx.save(nested_model(depth), tmp_path / "deeper.onnx")
    with pytest.raises(PoolsmithError, match=f"deeper than the limit of {MAX_SUBGRAPH_DEPTH}"):
        load_model(tmp_path / "deeper.onnx")


def test_rank_is_limited():
    def of_rank(rank):
        return parse(f"g (float{[1] * rank} x) => (float{[1] * rank} y) {{ y = Relu(x) }}")

    load_model(of_rank(MAX_RANK))
    with pytest.raises(PoolsmithError, match=f"the limit is {MAX_RANK}"):
        load_model(of_rank(MAX_RANK + 1))


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.sampled_from([*range(160), *range(-110, 0)]), st.integers(0, 255))
def test_a_damaged_byte_is_refused_or_gives_a_model_that_loads_again(
    tmp_path_factory, position, byte
):
    damaged = bytearray(CLEAN)
    damaged[position] = byte
    path = tmp_path_factory.getbasetemp() / "damaged.onnx"
    path.write_bytes(damaged)
    try:
        model = load_model(path)
        written = to_proto(model)
    except PoolsmithError:
        return
    assert len(load_model(written).graph) == len(model.graph)


def test_attributes_are_plain_values():
    model = parse("""g (float[1, 1, 4] x) => (float[1, 1, 4] y) {
        y = MaxPool<kernel_shape = [3], auto_pad = "SAME_UPPER", ceil_mode = 0>(x) }""")
    expected = {"kernel_shape": [3], "auto_pad": "SAME_UPPER", "ceil_mode": 0}
    assert attributes_of(load_model(model).graph[0]) == expected
