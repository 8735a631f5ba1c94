"""Programs at sizes that need blocks, tiles and threads, and programs that must be refused."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import onnx_ir as ir
import pytest
from hypothesis import given

from poolsmith import PoolsmithError
from poolsmith.operators.regions.primitives import FOLDS
from poolsmith.runtime.sessions import open_session, run
from poolsmith.runtime.single_node import kernel_name, operator_model
from tests.kernels.checking import examples, generators, instruction_sets, pick
from tests.kernels.regions.running import (
    assert_near,
    assert_right_on_any_number_of_threads,
    attributes,
    native,
    reference,
)

X = np.ones((2, 3), np.float32)
COPY = ["input 0 1", "output 0 1"]


def words(*parts):
    return " ".join(map(str, parts))


class Draft:
    """A random program, with the shape of each value."""

    def __init__(self, rng):
        self.rng, self.statements, self.shapes, self.arrays = rng, [], [], []

    def add(self, shape, *parts):
        self.statements.append(words(*parts))
        self.shapes.append(tuple(shape))
        return len(self.shapes) - 1

    def input(self, shape):
        dtype = np.dtype(pick(self.rng, ["float32"] * 5 + ["float16", "bool"]))
        values = self.rng.standard_normal(shape)
        self.arrays.append(np.asarray(values > 0 if dtype.kind == "b" else values, dtype))
        return self.add(shape, "input", len(self.arrays) - 1, int(ir.DataType.from_numpy(dtype)))

    def map(self, name, *operands):
        return self.add(np.broadcast_shapes(*(self.shapes[i] for i in operands)), name, *operands)

    def fold(self, name, x, axes):
        shape = [1 if axis in axes else size for axis, size in enumerate(self.shapes[x])]
        return self.add(shape, name, x, *axes)

    def grow(self, x, values):
        rng, shape = self.rng, self.shapes[x]
        axes = [axis for axis in range(len(shape)) if rng.random() < 0.5]
        match rng.integers(8):
            case 0:
                return self.map(pick(rng, ["tanh", "gelu", "abs", "neg"]), x)
            case 1:
                other = self.input([1 if a in axes else size for a, size in enumerate(shape)])
                return self.map(pick(rng, ["add", "mul", "prelu", "max"]), x, other)
            case 2:
                alike = [value for value in values if self.shapes[value] == shape]
                return self.map("mul_add", x, self.map("tanh", pick(rng, alike)), pick(rng, alike))
            case 3:
                perm = rng.permutation(len(shape))
                return self.add([shape[axis] for axis in perm], "transpose", x, *perm)
            case 4:
                sizes = (
                    rng.permutation(shape)
                    if rng.random() < 0.4
                    else [np.prod(shape[:2]), *shape[2:]]
                )
                return self.add(sizes, "reshape", x, self.add((), "sizes", *sizes), 1)
            case 5:
                mean, variance = (self.fold(f"reduce_{f}", x, axes) for f in ("mean", "variance"))
                return self.map("sub_mul", x, mean, self.map("tanh", variance))
        values.append(self.fold(pick(rng, ["reduce_mean", "reduce_max", "reduce_peak"]), x, axes))
        return self.map("sub", x, values[-1]) if rng.random() < 0.8 else values[-1]


def random_program(rng):
    shape = [pick(rng, [1, 2, 3, 7, 16, 17, 49, 130, 515, 4100]) for _ in range(rng.integers(1, 5))]
    while np.prod(shape) > 300_000:
        shape[rng.integers(len(shape))] = 2
    if rng.random() < 0.05:
        shape[rng.integers(len(shape))] = 0
    draft = Draft(rng)
    values = [draft.input(shape)]
    for _ in range(rng.integers(1, 7)):
        values.append(draft.grow(values[-1], values))
    for value in [values[-1], *rng.choice(values, rng.integers(3))]:
        draft.add((), "output", value, pick(rng, [1, 1, 1, 10]))
    return draft.statements, draft.arrays


@examples(120)
@given(generators())
def test_random_programs_match_the_reference_on_any_number_of_threads(rng):
    statements, arrays = random_program(rng)
    assert_right_on_any_number_of_threads(statements, arrays, pick(rng, instruction_sets()))


def assert_same_in_place(statements, arrays):
    """Binds each output in turn to the memory of an input of its size."""
    apart = native(statements, *arrays)
    model = operator_model("Region0", attributes(*statements), *arrays)
    session = open_session(model, library=True, threads=2)
    for (i, x), (o, y) in product(enumerate(arrays), enumerate(apart)):
        if x.nbytes != y.nbytes or not x.size:
            continue
        inputs, outputs = [each.copy() for each in arrays], list(map(np.zeros_like, apart))
        outputs[o] = inputs[i].reshape(-1).view(y.dtype).reshape(y.shape)
        binding = session.io_binding()
        for values, buffers, bind in [
            (model.graph.inputs, inputs, binding.bind_input),
            (model.graph.outputs, outputs, binding.bind_output),
        ]:
            for value, array in zip(values, buffers, strict=True):
                bind(value.name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
        session.run_with_iobinding(binding)
        assert_near(outputs, apart)


@examples(80)
@given(generators())
def test_random_programs_may_write_over_their_inputs(rng):
    assert_same_in_place(*random_program(rng))


@pytest.mark.parametrize(
    "statements",
    [
        ["transpose 0 1 0", "neg 1", "output 2 1"],
        ["transpose 0 1 0", "add 0 1", "output 2 1"],
        ["neg 0", "abs 0", "output 1 1", "output 2 1"],
        ["tanh 0", "reduce_mean 1 0 1", "sub 0 2", "output 1 1", "output 3 1"],
        ["abs 0", "tanh 1", "reduce_mean 2 0 1", "mul_add 2 3 1", "output 4 1"],
    ],
)
def test_an_input_that_is_still_needed_survives_being_written_over(statements):
    x = np.random.default_rng(0).standard_normal((400, 400), np.float32)
    assert_same_in_place(["input 0 1", *statements], [x])


@pytest.mark.parametrize("shape", [(37, 100), (3, 5000), (2, 140_000)])
@pytest.mark.parametrize(
    "readers",
    [
        ["sub 1 2", "reduce_mean 3 1", "mul 3 4", "output 5 1"],
        ["sub 1 2", "reduce_mean 3 1", "mul_add 3 4 1", "output 5 1"],
        ["sub 1 2", "abs 3", "reduce_mean 4 1", "sub 1 5", "abs 6", "output 7 1"],
        ["sub 1 2", "neg 3", "output 4 1", "output 1 10"],
        ["tanh 2", "sub 0 3", "reduce_mean 4 1", "add 3 5", "mul_add 4 6 3", "output 7 1"],
        ["tanh 2", "mul 0 3", "abs 4", "output 5 1"],
        ["sub 1 2", "reduce_mean 3 1", "sub 1 4", "output 3 1", "output 5 1"],
        ["sub 1 2", "sin 3", "reduce_mean 4 1", "mul_add 1 4 5", "output 6 1"],
    ],
)
def test_a_stored_value_survives_until_its_last_reader(readers, shape):
    statements = ["input 0 1", "tanh 0", "reduce_max 1 1", *readers]
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    assert_near(native(statements, x), reference(statements, x))
    assert_same_in_place(statements, [x])


@pytest.mark.parametrize("isa", instruction_sets())
@pytest.mark.parametrize("name", FOLDS)
def test_each_fold_along_and_across_rows_with_ties_and_special_values(name, isa):
    rng = np.random.default_rng(0)
    for shape, axis in [
        ((40, 5), 1),
        ((9, 4200), 1),
        ((300, 70), 0),
        ((2, 3, 600), 1),
        ((9, 1), 1),
    ]:
        x = rng.choice([0.5, 1, 1, 1, 1, 1, 1, 2, -1], shape).astype(np.float32)
        x = np.sign(x) if name == "reduce_prod" and shape[axis] > 20 else x
        lines = np.moveaxis(x, axis, 0).swapaxes(1, -1)
        lines[0, 0], lines[-1, 1], lines[-1, 2], lines[:, 3] = np.nan, np.nan, np.inf, -np.inf
        statements = ["input 0 1", words(name, 0, axis), f"output 1 {7 if 'arg' in name else 1}"]
        assert_near(native(statements, x, isa=isa), reference(statements, x))


@pytest.mark.parametrize(("shape", "axis"), [((3_000_000,), 0), ((200_000, 8), 0), ((8, 700), 1)])
def test_long_sums_and_variances_about_a_large_mean(shape, axis):
    x = (np.random.default_rng(0).standard_normal(shape) + 1000).astype(np.float32)
    folds = [words(f"reduce_{name}", 0, axis) for name in ("sum", "mean", "variance")]
    statements = ["input 0 1", *folds, "output 1 1", "output 2 1", "output 3 1"]
    for got, want in zip(native(statements, x), reference(statements, x), strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-5)


LAYOUTS = [((40, 5), 1), ((40, 49), 1), ((9, 384), 1), ((3, 10_000), 1), ((300, 70), 0)]


@pytest.mark.parametrize("isa", instruction_sets())
@pytest.mark.parametrize("names", [["mean"], ["mean", "variance"]])
def test_equal_cells_have_an_exact_mean_and_no_variance(names, isa):
    rng = np.random.default_rng(0)
    for shape, axis in LAYOUTS:
        levels = rng.standard_normal(shape[1 - axis]) * 10.0 ** rng.integers(
            -44, 38, shape[1 - axis]
        )
        levels[:3] = 3.3, np.finfo(np.float32).min, 0
        levels = np.expand_dims(levels.astype(np.float32), axis)
        folds = [words(f"reduce_{name}", 0, axis) for name in names]
        outputs = [words("output", index + 1, 1) for index in range(len(names))]
        x = np.broadcast_to(levels, shape).copy()
        mean, *variance = native(["input 0 1", *folds, *outputs], x, isa=isa)
        np.testing.assert_array_equal(mean, levels)
        assert not np.any(variance)


@pytest.mark.parametrize("isa", instruction_sets())
@pytest.mark.parametrize(
    ("name", "size"),
    [("mean", 3e38), ("log_sum", 3e38), ("l2", 1e30), ("l2", 1e-30), ("variance", 1e19)],
)
def test_a_result_in_range_is_right_although_its_sum_is_not(name, size, isa):
    for shape, axis in LAYOUTS:
        x = np.random.default_rng(0).uniform(0, 1, shape).astype(np.float32)
        np.moveaxis(x, axis, 1)[::2] *= size
        statements = ["input 0 1", words(f"reduce_{name}", 0, axis), "output 1 1"]
        (got,), (want,) = native(statements, x, isa=isa), reference(statements, x)
        np.testing.assert_allclose(got, want, rtol=1e-5)


PEAK_MEMORY = """
import resource, numpy as np
from tests.kernels.regions.running import native
x = np.ones((2000, 2000), np.float32)
def peak_after(steps):
    chain = [f"neg {value}" for value in range(2, 2 + steps)]
    native(["input 0 1", "transpose 0 1 0", "add 0 1", *chain, f"output {2 + steps} 1"], x)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
print(peak_after(1), peak_after(40))
"""


def test_node_by_node_a_long_chain_takes_no_more_memory_than_a_short_one(pytestconfig):
    command = [sys.executable, "-c", PEAK_MEMORY]
    short, long = map(int, subprocess.check_output(command, cwd=pytestconfig.rootpath).split())
    assert long < 1.3 * short


@pytest.mark.parametrize(
    ("statements", "row"),
    [
        (["input 0 1", "transpose 0 1 0", "neg 1", "output 2 1"], "region"),
        (["input 0 1", "transpose 0 1 0", "add 0 1", "output 2 1"], "region_node_by_node"),
    ],
)
def test_values_that_share_no_loops_are_computed_one_by_one(statements, row):
    x = np.arange(400, dtype=np.float32).reshape(20, 20)
    assert_near(native(statements, x), reference(statements, x))
    name = kernel_name("Region0", attributes(*statements), [(ir.DataType.FLOAT, x.shape)])
    assert name.split("/")[1] == row


def session_with(text, output_type=ir.DataType.FLOAT):
    """Python's own parser is bypassed, as it is for a file from anywhere."""
    model = operator_model("Region0", attributes(*COPY), X)
    model.graph[0].attributes["program"] = ir.AttrString("program", text)
    model.graph.inputs[0].shape, model.graph.outputs[0].dtype = None, output_type
    return open_session(model)


def test_one_session_serves_changing_shapes():
    opened = session_with("version 1;input 0 1;reduce_sum 0 -1;output 1 1")
    for shape in [(2, 3), (5, 40), (2, 3), (4, 0), (7,)]:
        (total,) = run(opened, {"x0": np.ones(shape, np.float32)})
        np.testing.assert_array_equal(total, np.full((*shape[:-1], 1), shape[-1]))


def test_threads_and_sessions_share_plans_while_shapes_change():
    texts = [f"version 1;input 0 1;reduce_{name} 0 -1;output 1 1" for name in ("sum", "mean")]
    sessions = [session_with(text) for text in 2 * texts]

    def serve(seed):
        rng = np.random.default_rng(seed)
        for index, rows, length in rng.integers([0, 1, 1], [4, 4, 40], (200, 3)):
            (got,) = run(sessions[index], {"x0": np.ones((rows, length), np.float32)})
            np.testing.assert_array_equal(got, np.full((rows, 1), 1 if index % 2 else length))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(serve, range(4)))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("version 2;input 0 1;output 0 1", "a newer poolsmith"),
        ("version 1;input 0 1", "has no output"),
        ("version 1;input 0 1;cube 0;output 1 1", "statement 1 has an unknown name"),
        ("version 1;input 0 1;add 0;output 1 1", "wrong count"),
        ("version 1;input 0 1;neg 1;output 1 1", "before it is made"),
        ("version 1;input 0 1;neg -1;output 1 1", "before it is made"),
        ("version 1;input 0 1;neg x;output 1 1", "not a 64-bit integer"),
        ("version 1;sizes 2;output 0 1", "wrong kind"),
        ("version 1;input 0 1;arg_max 0 0;neg 1;output 2 1", "wrong kind"),
        ("version 1;input 0 8;output 0 1", "no input can have"),
        ("version 1;input 0 1;output 0 7", "this output cannot have"),
        ("version 1;input 128 1;output 0 1", "128 inputs"),
        ("version 1;input 1 1;output 0 1", "does not fit the node"),
        ("version 1;input 0 1;output 0 1;output 0 1", "does not fit the node"),
        ("version 1;input 0 1" + ";output 0 1" * 17, "16 outputs"),
        ("version 1;input 0 1" + ";neg 0" * 512, "over 512 statements"),
        ("version 1;" + " " * 40_000, "over 32768 bytes"),
    ],
    ids=lambda text: text[-30:],
)
def test_a_bad_program_is_refused_when_the_model_loads(text, cause):
    with pytest.raises(PoolsmithError, match=f"cannot load.*{cause}"):
        session_with(text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("input 0 10;output 0 1", "does not have the type"),
        ("input 0 1;reduce_sum 0 2;output 1 1", "do not fit rank 2"),
        ("input 0 1;transpose 0 0;output 1 1", "leaves out an axis"),
        ("input 0 1;squeeze 0 0;output 1 1", "cannot squeeze"),
        ("input 0 1;sizes 4;reshape 0 1 0;output 2 1", "cannot reshape"),
        ("input 0 1;sizes 4;expand 0 1;output 2 1", "cannot broadcast"),
        ("input 0 1;sizes 9999999999 9999999999 1 1;expand 0 1;output 2 1", "too large"),
    ],
)
def test_a_program_that_does_not_fit_its_inputs_fails_the_run(text, cause):
    with pytest.raises(PoolsmithError, match=f"cannot run.*{cause}"):
        run(session_with(f"version 1;{text}"), {"x0": X})


def test_an_output_declared_narrower_than_the_program_says_is_not_written():
    with pytest.raises(PoolsmithError, match="declared with the wrong type"):
        run(session_with(attributes(*COPY)["program"], ir.DataType.BOOL), {"x0": X})
