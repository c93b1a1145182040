import os
import subprocess
import sys

PROGRAM = """
from houghforest.jit import kernel
print(kernel(lambda x: 2 * x)(21))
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


def test_kernels_run_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    for name in "__pycache__", "home":  # Files in place of folders stop even the superuser.
        (tmp_path / name).touch()
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], f"{tmp_path}/home")
    command = [sys.executable, tmp_path / "program.py"]
    assert subprocess.check_output(command, env=os.environ | homes).split() == [b"42"]
