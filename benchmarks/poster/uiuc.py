"""The UIUC car set's own rule, from Agarwal, Awan and Roth."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from houghforest.data import Detections, boxes

WIDTH, HEIGHT = 100, 40
TOLERANCE = 0.25


def read_windows(path: Path) -> dict[int, np.ndarray]:
    """For each image's number, the true windows as `x, y` of the centre and the width."""
    windows = {}
    for line in filter(str.strip, path.read_text().splitlines()):
        number, rest = line.split(":")
        listed = [(*map(int, x.split(",")), WIDTH)[:3] for x in re.findall(r"\((.*?)\)", rest)]
        row, column, width = np.reshape(listed, (-1, 3)).T
        centre = column + width // 2, row + width * HEIGHT // WIDTH // 2
        windows[int(number)] = np.column_stack([*centre, width])
    return windows


def recall_at_equal_error(
    found: Sequence[Detections], truths: Sequence[np.ndarray], sized: bool
) -> float:
    """Recall where it equals precision, which is after as many detections as there are cars.

    A detection is right if it lies in an ellipsoid around a car that no stronger one has claimed:
    a quarter of the true window each way, in its width too if `sized`.
    """
    verdicts = []
    for detections, windows in zip(found, truths, strict=True):
        reach = TOLERANCE * windows[:, 2:] * [1, HEIGHT / WIDTH, 1]
        guesses = np.column_stack([boxes.centres(detections.xyxy), boxes.sides(detections.xyxy)])
        free = np.ones(len(windows), bool)
        for i in np.argsort(-detections.confidence, kind="stable"):
            errors = np.square((guesses[i, :3] - windows) / reach)[:, : 3 if sized else 2]
            claimed = np.flatnonzero(free & (errors.sum(1) <= 1))[:1]
            free[claimed] = False
            verdicts.append((-detections.confidence[i], len(claimed)))
    cars = sum(map(len, truths))
    return sum(right for _, right in sorted(verdicts)[:cars]) / cars
