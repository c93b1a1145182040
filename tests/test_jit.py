import subprocess
import sys

PROGRAM = """
import sys
import numpy as np
from houghforest.voting.maxima import distinct
print(distinct(np.array([[0.0, 0, 9, 9], [0, 0, 9, 8]]), np.array([1.0, 2]), 0.7))
print("numba.np.linalg" in sys.modules)
"""


def test_a_cached_kernel_runs_without_the_compiler():
    for _ in range(2):
        said = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, check=True)
    assert said.stdout.split() == [b"[1]", b"False"]
