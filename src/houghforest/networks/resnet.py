"""A frozen ResNet-18, in 8 bits: fine features at a small price."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from houghforest.data.arrays import Array, Floats
from houghforest.networks import cache, session
from houghforest.networks.graph import MICROSOFT, Graph
from houghforest.networks.layer import DEVIATION, MEAN, Layer, in_threes
from houghforest.networks.weights import RESNET18, Release
from houghforest.storage.schema import stored

STRIDES, WIDTHS = (4, 8, 16, 32), (64, 128, 256, 512)
"""Of each stage's map, in pixels and in channels."""

FIRST_CENTRE = 3.5
"""The first place of every map is centred this far from the image's left and top edges."""

PIXELS = np.float32(1 / 255), np.uint8(114)
STREAM, INNER = (np.float32(28 / 255), np.uint8(0)), (np.float32(11 / 255), np.uint8(0))
BRANCH = np.float32(64 / 255), np.uint8(128)
"""The step and the zero of the bytes at each kind of place, from their ranges on photographs. A
zero of 0 also rectifies."""

CACHE_LAYOUT = 1
"""Raise it with any change to the graph."""


@stored("release", "resnet")
@dataclass(frozen=True)
class ResNet:
    """The identity of the network; a model file keeps it."""

    release: Release = RESNET18

    def __post_init__(self) -> None:
        if self.release != RESNET18:
            raise ValueError(f"it needs another network: {self.release.repository}")

    def load(self, weights: Path | None = None, threads: int = 1, device: str = "cpu") -> "Network":
        """The network, ready to run. It is small, and stays on the CPU."""
        return session.shared(_load, self.release, weights, threads, "cpu")


class Network(session.Session):
    """The loaded network."""

    def maps(self, pixels: Array) -> list[Array]:
        """`(rows, columns, width)` uint8 for each stage. Bands go through three at a time."""
        each = [self(pixels=rgb[None]) for rgb in in_threes(pixels)]
        return [np.concatenate(stage, axis=3)[0] for stage in zip(*each, strict=True)]


def _load(release: Release, weights: Path | None, threads: int, device: str) -> Network:
    name = f"resnet-{release.sha256[:8]}-{CACHE_LAYOUT}"
    kept = cache.stored(name, lambda: {"graph": _build(release.read(weights))})
    return Network(kept["graph"], threads, device)


def _build(weights: Mapping[str, Floats]) -> Array:
    graph, maps = Graph(quantised=True), []

    def convolve(x: str, name: str, norm: str, source: tuple, target: tuple, stride: int) -> str:
        gain = weights[f"{norm}.weight"] / np.sqrt(weights[f"{norm}.running_var"] + 1e-5)
        kernel = weights[f"{name}.weight"] * gain[:, None, None, None]
        bias = weights[f"{norm}.bias"] - gain * weights[f"{norm}.running_mean"]
        pads = [kernel.shape[-1] // 2] * 4
        if source is PIXELS:
            kernel, pads = kernel / DEVIATION[:, None, None], [0, 0, 6, 6]
            bias = bias + kernel.sum((2, 3)) @ (source[0] * source[1] - MEAN)
        levels, steps = Layer(kernel.reshape(len(kernel), -1).T, bias).quantised(1e-6)
        whole = levels.T.reshape(kernel.shape), steps, np.zeros(len(steps), np.int8)
        bias = np.round(bias / steps / source[0]).astype(np.int32)
        operands = x, *source, *whole, *target, bias
        return graph.op("QLinearConv", *operands, strides=[stride] * 2, pads=pads)

    x = graph.op("Transpose", graph.input("pixels", np.uint8, 1, None, None, 3), perm=[0, 3, 1, 2])
    x = convolve(x, "conv1", "bn1", PIXELS, STREAM, 2)
    x = graph.op("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage in range(1, len(STRIDES) + 1):
        for block, stride in (f"layer{stage}.0", min(stage, 2)), (f"layer{stage}.1", 1):
            y = convolve(x, f"{block}.conv1", f"{block}.bn1", STREAM, INNER, stride)
            y = convolve(y, f"{block}.conv2", f"{block}.bn2", INNER, BRANCH, 1)
            shortcut = x, *STREAM
            if stride > 1:
                names = f"{block}.downsample.0", f"{block}.downsample.1"
                shortcut = convolve(x, *names, STREAM, BRANCH, stride), *BRANCH
            x = graph.op("QLinearAdd", *shortcut, y, *BRANCH, *STREAM, domain=MICROSOFT)
        maps.append(graph.op("Transpose", x, perm=[0, 2, 3, 1]))
    return graph.serialised(*maps)
