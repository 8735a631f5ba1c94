"""No search for sizes may run away with the memory."""

import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = """
import resource
from tests.verifier.test_pairs import CASES, models, options, supplied
from poolsmith import verify

for name in CASES:
    verify(*models(name), inputs=supplied(name), **options(name))
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the unit of ru_maxrss is Linux's")
def test_every_pair_is_verified_in_under_1500_mb():
    root = Path(__file__).parents[2]
    done = subprocess.run([sys.executable, "-c", SCRIPT], cwd=root, capture_output=True, check=True)
    assert int(done.stdout) * 1024 < 1.5e9
