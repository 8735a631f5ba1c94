from poolsmith.graph import load_model
from poolsmith.rewrite.analysis.inference import analyse
from tests.rewrite.checking import build


def test_sizes_are_followed_through_any_number_of_computed_pads():
    """Each pads to a multiple of the next number, as a windowed transformer does in each block."""
    body = " ".join(
        f"""s{i} = Shape(v{i}) r{i} = Mod(s{i}, m{i}) n{i} = Sub(m{i}, r{i})
        p{i} = Concat<axis = 0>(zero, n{i}) v{i + 1} = Pad(v{i}, p{i})"""
        for i in range(6)
    )
    multiples = {f"m{i}": [i + 2] for i in range(6)}
    model = build("float[5] v0", body, outputs="v6", zero=[0], **multiples)
    analysis = analyse(load_model(model))
    assert analysis.shape(analysis.model.graph.outputs[0]) == (21,)
