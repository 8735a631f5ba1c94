"""ArgMax down columns, on ties and on cells that are no numbers."""

import numpy as np
import pytest

from tests.kernels.checking import instruction_sets
from tests.kernels.regions.running import assert_near, native, reference


@pytest.mark.parametrize("fold", ["arg_max", "arg_max_last"])
@pytest.mark.parametrize("channels", [2, 21, 150])
def test_every_column_finds_its_index(fold, channels):
    rng = np.random.default_rng(channels)
    cells = np.array([np.nan, -np.inf, -1, -0.0, 0, 1, np.inf], np.float32)
    # Most columns hold only the lowest few, so that each of them gets to be the peak.
    x = cells[rng.integers(rng.integers(1, cells.size + 1, 603), size=(2, channels, 603))]
    x[1, 0, np.isnan(x[1, 0])] = -np.inf
    statements = ["input 0 1", f"{fold} 0 1", "output 1 7"]
    for isa in instruction_sets():
        assert_near(native(statements, x, isa=isa), reference(statements, x))
