"""Which mirrorings and turns leave the training objects looking like themselves."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from houghforest.data import Detections, Raster, boxes
from houghforest.data.arrays import Bools, Floats, Ints
from houghforest.tiling.views import resize

THUMBNAIL = 32
LEAST_OBJECTS = 12
"""With fewer, there is no telling whether the data has an "up"."""

UPRIGHT = 0.68
"""The data has an "up" if this share of objects match the others better upright than on a side."""

FACING, BEYOND_CHANCE = 0.7, 3
"""Objects face one way if this share match the others better unmirrored, and that is this many
deviations more than tosses of a coin would give."""

ASKEW = 0.2
"""It also has one if the mean logarithm of its boxes' aspects is this far from 0."""

_SIDED = re.compile(r"left|right|(?<![a-z])(?:[lr]h?|c?cw)(?![a-z])", re.IGNORECASE)


class Symmetry(NamedTuple):
    """Whether training may mirror objects, and whether it may turn them by quarters."""

    mirror: bool
    turn: bool

    def draw(self, random: np.random.Generator) -> Floats:
        """One of the allowed orientations, as a matrix on `x, y`. Most are mirrored, if any is."""
        quarter = np.linalg.matrix_power([[0, -1], [1, 0]], random.integers(4) * self.turn)
        mirrored = self.mirror and random.random() < (0.5 if self.turn else 0.7)
        return quarter @ np.diag([-1.0 if mirrored else 1.0, 1.0])


AS_THEY_ARE = Symmetry(mirror=False, turn=False)


def thumbnails(raster: Raster, xyxy: Floats) -> Floats:
    """A small grey picture of the square around each box, `(n, THUMBNAIL, THUMBNAIL)`."""
    squares = boxes.from_centres(boxes.centres(xyxy), 1.1 * boxes.sides(xyxy).max(1)[:, None] + 2)
    windows = boxes.clip(squares, raster.size).round().astype(int)
    crops = (raster.part(tuple(window)).pixels for window in windows.tolist())
    known = (np.nan_to_num(crop).astype(np.float32) for crop in crops)
    small = [resize(crop, (THUMBNAIL, THUMBNAIL)).mean(2) for crop in known]
    return np.array(small, np.float32).reshape(-1, THUMBNAIL, THUMBNAIL)


def lie_one_way(labels: Sequence[Detections]) -> bool:
    """Whether the boxes are mostly wide, or mostly tall. A class counts once in each image."""
    aspects = [
        np.mean(np.log(boxes.sides(objects.xyxy[objects.class_id == own])) @ [1, -1])
        for objects in labels
        for own in np.unique(objects.class_id)
    ]
    return bool(abs(np.mean(aspects)) > ASKEW)


def learn_symmetry(
    pictures: Floats,
    classes: Ints,
    images: Ints,
    names: Sequence[str],
    mirror: bool | None,
    one_way: bool = False,
    keep_facing: bool = False,
) -> Symmetry:
    """Compare each object, mirrored and turned, with the others.

    `mirror` is the user's choice, and `one_way` what `lie_one_way` says of the boxes. With
    `keep_facing`, upright objects that all face one way are not mirrored.
    """
    described = _describe(pictures)
    own = classes[:, None] == np.arange(len(names))
    # Neighbours in one image are often aligned, like parked cars, although the data has no "up".
    related = images[:, None] == images if len(set(images)) > 1 else np.eye(len(images))

    def likeness(changed: Floats) -> Floats:
        """To the most similar unrelated object of each class, `(objects, classes)`."""
        similarity = _describe(changed) @ described.T - 9 * related
        return np.stack([similarity[:, members].max(1, initial=-9) for members in own.T], axis=1)

    plain, mirrored = likeness(pictures), likeness(pictures[..., ::-1])
    keep_facing &= mirror is None
    if mirror is None:
        mirror = not (named_by_side(names) or _swaps_classes(plain, mirrored, classes))
    turned = [likeness(np.rot90(pictures, quarters, (1, 2))) for quarters in (1, 2)]
    comparable = own & (plain > -2)
    upright = (plain > turned[0] + 1e-4)[comparable]
    swaps = any(_swaps_classes(plain, other, classes) for other in turned)
    turn = len(upright) >= LEAST_OBJECTS and upright.mean() < UPRIGHT and not swaps
    turn = bool(mirror and turn and not one_way)
    if keep_facing and not turn and _face_one_way((plain > mirrored + 1e-4)[comparable]):
        return AS_THEY_ARE
    return Symmetry(mirror, turn)


def _face_one_way(unmirrored: Bools) -> bool:
    """From whether each object matches the others better as it is than mirrored."""
    count, chance = len(unmirrored), len(unmirrored) / 2
    return bool(unmirrored.sum() > max(FACING * count, chance + BEYOND_CHANCE * count**0.5 / 2))


def named_by_side(names: Sequence[str]) -> bool:
    """Whether two names differ only in a word such as "left" and "right"."""
    stems = [_SIDED.sub("*", name).lower() for name in names]
    return len(set(stems)) < len({name.lower() for name in names})


def _swaps_classes(plain: Floats, changed: Floats, classes: Ints) -> bool:
    """Whether two classes that are recognised as they stand change places when changed."""
    members = np.eye(plain.shape[1])[classes]
    sizes = members.sum(0)
    before, after = (members.T @ np.eye(len(sizes))[x.argmax(1)] for x in (plain, changed))
    recognised = (sizes >= 3) & (before.diagonal() >= 0.7 * sizes)
    becomes = (after >= 0.6 * sizes[:, None]) & recognised[:, None]
    return bool(np.triu(becomes & becomes.T, 1).any())


def _describe(pictures: Floats) -> Floats:
    """Unit vectors: the strength of edges in eight directions, in 4 x 4 blocks."""
    dy, dx = np.gradient(pictures, axis=(1, 2))
    angles = np.arange(8) * np.pi / 4
    edges = np.maximum(dx[..., None] * np.cos(angles) + dy[..., None] * np.sin(angles), 0) ** 2
    blocks = edges.reshape(len(pictures), 4, THUMBNAIL // 4, 4, THUMBNAIL // 4, 8).mean((2, 4))
    rows = blocks.reshape(len(pictures), -1) ** 0.25
    rows -= rows.mean(1, keepdims=True)
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-12)
