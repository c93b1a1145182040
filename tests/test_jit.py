import os
import subprocess
import sys

PROGRAM = """
import sys
import numpy as np
from houghforest.voting.maxima import distinct
print(distinct(np.array([[0.0, 0, 9, 9], [0, 0, 9, 8]]), np.array([1.0, 2]), 0.7))
print("numba.np.linalg" in sys.modules)
"""

TRAINING = """
import hashlib, sys
from pathlib import Path
import houghforest as hf
data = hf.read_dataset(sys.argv[1])
model = hf.Detector(effort="fast").fit(data)
model.save("model")
found = model.predict(data[0].read(), confidence=0, masks=True)
for part in Path("model").read_bytes(), found.xyxy.tobytes(), found.mask.tobytes():
    print(hashlib.sha256(part).hexdigest())
"""


def test_kernels_give_the_same_bits_freshly_compiled_and_from_the_cache(scene_files, tmp_path):
    command = [sys.executable, "-c", TRAINING, scene_files(tmp_path / "labels.json", 4)]

    def run(name):
        caches = {
            "NUMBA_CACHE_DIR": f"{tmp_path}/kernels",
            "HOUGHFOREST_CACHE": f"{tmp_path}/{name}",
        }
        return subprocess.check_output(command, env=os.environ | caches, cwd=tmp_path).split()

    first = run("fresh")
    assert len(first) == 3 and first == run("cached")


def test_a_cached_kernel_runs_without_the_compiler():
    for _ in range(2):
        said = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, check=True)
    assert said.stdout.split() == [b"[1]", b"False"]
