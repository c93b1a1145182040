"""CPU time on one thread, beside scikit-learn, PyTorch and dlib: `python -m benchmarks.speed`."""

import functools
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import partial
from typing import Any
from unittest import mock

import cv2
import cyclopts
import numpy as np
from threadpoolctl import threadpool_limits

import houghforest as hf
from benchmarks import common
from houghforest.forest import Coordinates, Forest, Growth, Targets, grow
from houghforest.learned_regions.windows import SIDE
from houghforest.networks import cache, sam2
from houghforest.networks.dinov2 import PATCH, Backbone, Network, load_network
from houghforest.networks.weights import SAM2_TINY, SMALL

SAMPLES, FEATURES, TREES = 100_000, 192, 10
GROWTH = Growth(depth=15, leaf=20)
TOKEN_GRID = 32, 24
ARITHMETICS = "x86", "onnx", "floats"
TRAIN_SETS = ("pennfudan", "bccd")

Row = tuple[str, float, str, float, str]
"""The work, our seconds, the peer, its seconds, and a remark."""


def fastest(work: Callable[[], object], repeats: int = 5) -> float:
    """The least CPU time of several runs, which leaves out compilation and most noise."""
    return min(common.timed(work)[1] for _ in range(repeats))


@functools.cache
def synthetic() -> tuple[np.ndarray, ...]:
    """Rows to train and to test on, and the classes of each."""
    from sklearn.datasets import make_classification

    rows, labels = make_classification(2 * SAMPLES, FEATURES, n_informative=32, random_state=0)
    return *np.split(rows.astype(np.float32), 2), *np.split(labels, 2)


@functools.cache
def reference_forest() -> tuple[Any, float]:
    """scikit-learn's forest, and the seconds that it took to fit."""
    from sklearn.ensemble import RandomForestClassifier

    train, _, classes, _ = synthetic()
    settings = {"max_depth": GROWTH.depth, "min_samples_leaf": GROWTH.leaf, "random_state": 0}
    return common.timed(partial(RandomForestClassifier(TREES, **settings).fit, train, classes))


def forest() -> Iterator[Row]:
    """Plain random forests with one-coordinate tests, on the same synthetic rows."""
    (train, test, classes, truth), everything = synthetic(), np.arange(SAMPLES)

    def fit() -> tuple[Forest, np.ndarray]:
        random, family, targets = np.random.default_rng(0), Coordinates(train), Targets.of(classes)
        bags = (random.choice(everything, SAMPLES) for _ in range(TREES))
        trees = Forest.join([grow(family, targets, bag, GROWTH, random) for bag in bags])
        leaves = trees.leaves(family, everything).ravel()
        return trees, np.bincount(leaves, classes.repeat(TREES)) / np.bincount(leaves)

    def predict() -> np.ndarray:
        return leaf_share[trees.leaves(Coordinates(test), everything)].mean(1) > 0.5

    trees, leaf_share = fit()
    peer, peer_fit = reference_forest()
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
    """Our kernels, the same definition on onnxruntime, and the reference implementation."""
    from transformers import AutoModel

    pixels = cv2.resize(photograph(), [PATCH * side for side in TOKEN_GRID])
    runs = {x: partial(load_network(Backbone(), arithmetic=x).tokens, pixels) for x in ARITHMETICS}
    reference = AutoModel.from_pretrained(SMALL.repository, revision=SMALL.revision)
    yield from beside(f"DINOv2 small, {np.prod(TOKEN_GRID)} tokens", runs, reference, pixels)


def encoder() -> Iterator[Row]:
    """The same for SAM's."""
    from transformers import Sam2Model

    def coarse(network: sam2.Network) -> np.ndarray:
        return network.encode(pixels).maps["coarse"][None]

    pixels = cv2.resize(photograph(), (SIDE, SIDE))
    runs = {x: partial(coarse, sam2.load_network(arithmetic=x)) for x in ARITHMETICS}
    reference = Sam2Model.from_pretrained(SAM2_TINY.repository, revision=SAM2_TINY.revision)
    yield from beside(f"SAM's encoder, {SIDE} x {SIDE}", runs, reference.vision_encoder, pixels)


def openvino() -> Iterator[Row]:
    """The backbone's definition in 8 bits on another runtime."""
    from benchmarks.peers import openvino_backbone

    pixels, ours = cv2.resize(photograph(), [PATCH * x for x in TOKEN_GRID]), Backbone().load()
    theirs = openvino_backbone.like(ours, *TOKEN_GRID[::-1])
    own, other = in_turns([partial(network.tokens, pixels) for network in (ours, theirs)])
    yield f"DINOv2 small, {np.prod(TOKEN_GRID)} tokens", own, "OpenVINO", other, "8 bits"


def photograph() -> np.ndarray:
    return common.read_split("pennfudan", "train")[0].read().pixels


def beside(work: str, runs: dict[str, Callable], model: Any, pixels: np.ndarray) -> Iterator[Row]:
    """From a run in each of `ARITHMETICS`, and the model in PyTorch."""
    import torch

    torch.set_num_threads(1)
    exact, batch = runs["floats"](), torch.tensor(pixels).permute(2, 0, 1)[None] / 255
    alike = " against ".join(f"{mean_cosine(runs[x](), exact):.3f}" for x in ("x86", "onnx"))
    in_torch = partial(model, batch), partial(deepcopy(model).bfloat16(), batch.bfloat16())
    with torch.inference_mode():
        ours, onnx, single, half = in_turns([runs["x86"], runs["onnx"], *in_torch])
    yield work, ours, "onnxruntime", onnx, f"8 bits; cosine with exact features {alike}"
    yield work, ours, "PyTorch", single, "float32"
    yield work, ours, "PyTorch", half, "bfloat16"


def in_turns(runs: list[Callable]) -> np.ndarray:
    """The least time of each. Taking turns, they are slowed alike by other work."""
    return np.min([[fastest(run, 1) for run in runs] for _ in range(8)], 0)


def mean_cosine(*grids: np.ndarray) -> float:
    first, second = (grid - grid.mean((0, 1)) for grid in grids)
    lengths = np.linalg.norm(first, axis=2) * np.linalg.norm(second, axis=2)
    return np.mean((first * second).sum(2) / lengths)


def predict(limit: int) -> Iterator[Row]:
    """The default against its own backbone. `benchmarks.yolo` compares with another detector."""
    test = common.read_split("pennfudan", "test")
    train, rasters = common.read_split("pennfudan", "train")[:limit], [x.read() for x in test[:20]]

    def each(model: hf.Detector) -> float:
        return fastest(lambda: list(model.predict_many(rasters, scale=1)), 2) / len(rasters)

    default = hf.Detector().fit(train).on_threads(1)
    whole = each(default)
    with mock.patch.object(Network, "_run", once_for_each_image(Network._run)):
        rest = each(default)
    yield "`predict` without the backbone", rest, "the backbone", whole - rest, "an image"


def once_for_each_image(run: Callable) -> Callable:
    known: dict[int, np.ndarray] = {}

    def remembered(network: Network, pixels: np.ndarray) -> np.ndarray:
        if (key := hash(pixels[::5, ::5].tobytes())) not in known:
            known[key] = run(network, pixels)
        return known[key]

    return remembered


def train(limit: int) -> Iterator[Row]:
    """Whole processes, from start to exit, with kernels compiled and no features cached."""
    for name in TRAIN_SETS:
        theirs, _ = run_module("benchmarks.peers.dlib_train", name, limit)
        for effort in "balanced", "fast":
            with common.empty_cache(), tempfile.TemporaryDirectory() as folder:
                labels, model = common.data_folder(name) / "train.json", f"{folder}/m.safetensors"
                command = "houghforest", "train", labels, "-o", model, "--effort", effort
                run_module(*command, "--limit", limit)
                again, _ = run_module(*command, "--limit", limit, "--jobs", 1)
                shutil.rmtree(cache.folder() / "features")
                ours, megabytes = run_module(*command, "--limit", limit, "--jobs", 1)
            remark = f"{megabytes:.0f} MB; {again:.1f} s with cached features"
            yield f"`train --effort {effort}`, {name}", ours, "dlib", theirs, remark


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


def main(*, parts: common.Names = (), limit: int = common.FEW) -> None:
    """Print a row for each piece of work, in CPU seconds.

    Parameters
    ----------
    parts
        Some of train, forest, backbone, encoder, openvino and predict. By default, all.
    limit
        Training images.
    """
    # `train` is first: a child's peak memory includes its parent's, which the others enlarge.
    runs = {"train": partial(train, limit), "forest": forest, "backbone": backbone}
    runs |= {"encoder": encoder, "openvino": openvino, "predict": partial(predict, limit)}
    with threadpool_limits(1):
        common.print_table(
            ["work", "houghforest", "peer", "its time", "speed-up", "remark"],
            (
                [work, f"{ours:.3g}", peer, f"{theirs:.3g}", f"{theirs / ours:.1f}x", remark]
                for name in parts or runs
                for work, ours, peer, theirs, remark in runs[name]()
            ),
        )


if __name__ == "__main__":
    cyclopts.run(main)
