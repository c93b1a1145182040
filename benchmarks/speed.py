"""CPU time on one thread, beside scikit-learn, PyTorch and dlib: `python -m benchmarks.speed`."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial

import cv2
import cyclopts
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import common
from houghforest.features import cache
from houghforest.features.dinov2 import PATCH, Backbone
from houghforest.features.weights import SMALL
from houghforest.forest import Coordinates, Forest, Growth, Targets, grow

SAMPLES, FEATURES, TREES = 100_000, 192, 10
TOKEN_GRID = 32, 24
TRAIN_SETS = ("pennfudan", "bccd")

Row = tuple[str, float, str, float, str]
"""The work, our seconds, the peer, its seconds, and a remark."""


def fastest(work: Callable[[], object], repeats: int = 5) -> float:
    """The least CPU time of several runs, which leaves out compilation and most noise."""
    return min(common.timed(work)[1] for _ in range(repeats))


def forest() -> Iterator[Row]:
    """Plain random forests with one-coordinate tests, on the same synthetic rows."""
    from sklearn.datasets import make_classification
    from sklearn.ensemble import RandomForestClassifier

    rows, labels = make_classification(2 * SAMPLES, FEATURES, n_informative=32, random_state=0)
    (train, test), (classes, truth) = np.split(rows.astype(np.float32), 2), np.split(labels, 2)
    growth, everything = Growth(depth=15, leaf=20), np.arange(SAMPLES)

    def fit() -> tuple[Forest, np.ndarray]:
        random, family, targets = np.random.default_rng(0), Coordinates(train), Targets.of(classes)
        bags = (random.choice(everything, SAMPLES) for _ in range(TREES))
        trees = Forest.join([grow(family, targets, bag, growth, random) for bag in bags])
        leaves = trees.leaves(family, everything).ravel()
        return trees, np.bincount(leaves, classes.repeat(TREES)) / np.bincount(leaves)

    def predict() -> np.ndarray:
        return leaf_share[trees.leaves(Coordinates(test), everything)].mean(1) > 0.5

    trees, leaf_share = fit()
    peer = RandomForestClassifier(
        TREES, max_depth=growth.depth, min_samples_leaf=growth.leaf, random_state=0
    )
    peer_fit = fastest(partial(peer.fit, train, classes), 1)
    ours, theirs = (100 * np.mean(said == truth) for said in (predict(), peer.predict(test)))
    remark = f"accuracy {ours:.1f} against {theirs:.1f}"
    yield (
        f"fit {TREES} trees on {SAMPLES:,} x {FEATURES}",
        fastest(fit, 2),
        "scikit-learn",
        peer_fit,
        remark,
    )
    peer_predict = fastest(partial(peer.predict, test))
    yield f"predict {SAMPLES:,} rows", fastest(predict), "scikit-learn", peer_predict, ""


def backbone() -> Iterator[Row]:
    """Our network as the detector runs it, and the reference implementation."""
    import torch
    from transformers import AutoModel

    torch.set_num_threads(1)
    photo = common.read_split("bccd", "train")[0].read().pixels
    pixels = cv2.resize(photo, [PATCH * side for side in TOKEN_GRID])
    network = Backbone().load()
    reference = AutoModel.from_pretrained(SMALL.repository, revision=SMALL.revision)
    batch = torch.tensor(pixels).permute(2, 0, 1)[None] / 255
    with torch.inference_mode():
        theirs = fastest(partial(reference, batch))
    remark = f"8-bit arithmetic, windowed attention, {network.backbone.taps[-1]} of 12 blocks"
    ours = fastest(partial(network.tokens, pixels))
    yield f"backbone, {np.prod(TOKEN_GRID)} tokens", ours, "PyTorch", theirs, remark


def train(limit: int) -> Iterator[Row]:
    """Whole processes, from start to exit, with kernels compiled and no features cached."""
    for name in TRAIN_SETS:
        with common.empty_cache(), tempfile.TemporaryDirectory() as folder:
            labels, model = common.data_folder(name) / "train.json", f"{folder}/m.safetensors"
            command = "houghforest", "train", labels, "-o", model, "--jobs", 1, "--limit"
            run_module(*command, limit)
            again, _ = run_module(*command, limit)
            shutil.rmtree(cache.folder() / "features")
            ours, megabytes = run_module(*command, limit)
        theirs, _ = run_module("benchmarks.peers.dlib_train", name, limit)
        remark = f"{megabytes:.0f} MB; {again:.1f} s with cached features"
        yield f"`train`, {limit} images of {name}", ours, "dlib", theirs, remark


def run_module(*arguments: object) -> tuple[float, float]:
    """The CPU seconds and the peak megabytes of `python -m ...`."""
    command = [sys.executable, "-m", *map(str, arguments)]
    with tempfile.TemporaryFile("w+") as log:
        child = subprocess.Popen(command, stdout=log, stderr=log)
        _, child.returncode, usage = os.wait4(child.pid, 0)
        if child.returncode:
            log.seek(0)
            raise SystemExit(log.read())
    kilobytes = usage.ru_maxrss / (1024 if sys.platform == "darwin" else 1)
    return usage.ru_utime + usage.ru_stime, kilobytes / 1024


def main(*, parts: common.Names = ("train", "forest", "backbone"), limit: int = common.FEW) -> None:
    """Print a row for each piece of work, in CPU seconds.

    Parameters
    ----------
    limit
        Training images.
    """
    # `train` is first: a child's peak memory includes its parent's, which the others enlarge.
    runs = {"train": partial(train, limit), "forest": forest, "backbone": backbone}
    with threadpool_limits(1):
        common.print_table(
            ["work", "houghforest", "peer", "its time", "speed-up", "remark"],
            (
                [work, f"{ours:.3g}", peer, f"{theirs:.3g}", f"{theirs / ours:.1f}x", remark]
                for name in parts
                for work, ours, peer, theirs, remark in runs[name]()
            ),
        )


if __name__ == "__main__":
    cyclopts.run(main)
