"""Following objects from frame to frame, so that one that stays is counted once."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np

from houghforest.data import Detections, boxes
from houghforest.data.arrays import Floats

if TYPE_CHECKING:
    from houghforest.batch.stream import Finding

REACH = 1.2
"""How far an object may be from where it was expected, in its own size."""
OTHER_CLASS = 0.3
"""What a change of class adds to that distance."""
LOST_SECONDS, LOST_FRAMES = 1.0, 3
"""A track ends when it has been unseen for longer than both."""
LEAST_FRAMES = 3
"""A shorter track is taken for a false alarm, and is not counted."""


@dataclass
class _Track:
    number: int
    box: Floats
    class_id: int
    step: int
    seconds: float
    velocity: Floats | None = None

    def expected(self, step: int) -> Floats:
        shift = 0 if self.velocity is None else self.velocity * (step - self.step)
        return boxes.centres(self.box) + shift

    def move(self, box: Floats, class_id: int, step: int, seconds: float) -> None:
        velocity = boxes.centres(box - self.box) / (step - self.step)
        self.velocity = velocity if self.velocity is None else (velocity + self.velocity) / 2
        self.box, self.class_id, self.step, self.seconds = box, class_id, step, seconds


class Tracker:
    """Pairs each frame's objects with the tracks so far, by the least distance in all."""

    def __init__(self) -> None:
        self._tracks: list[_Track] = []
        self._step = self._begun = 0

    def __call__(self, found: Detections, seconds: float) -> list[int]:
        """The track of each object of the next frame, counted from 1."""
        self._step += 1
        self._tracks = [
            track
            for track in self._tracks
            if self._step - track.step <= LOST_FRAMES + 1 or seconds - track.seconds <= LOST_SECONDS
        ]
        pairs, numbers = self._paired(found), []
        for index, (box, class_id) in enumerate(zip(found.xyxy, found.class_id, strict=True)):
            if track := pairs.get(index):
                track.move(box, class_id, self._step, seconds)
            else:
                self._begun += 1
                self._tracks.append(
                    track := _Track(self._begun, box, class_id, self._step, seconds)
                )
            numbers.append(track.number)
        return numbers

    def _paired(self, found: Detections) -> dict[int, _Track]:
        from scipy.optimize import linear_sum_assignment

        tracks = self._tracks
        expected = np.reshape([track.expected(self._step) for track in tracks], (-1, 2))
        sizes = boxes.log_sizes(boxes.as_boxes([track.box for track in tracks]))
        gaps = np.linalg.norm(boxes.centres(found.xyxy)[:, None] - expected, axis=2) / np.exp(sizes)
        gaps += np.abs(boxes.log_sizes(found.xyxy)[:, None] - sizes) / 2
        gaps += OTHER_CLASS * (found.class_id[:, None] != [track.class_id for track in tracks])
        pairs = zip(*linear_sum_assignment(np.minimum(gaps, REACH)), strict=True)
        return {index: tracks[other] for index, other in pairs if gaps[index, other] < REACH}


def tracked(results: Iterable["Finding"]) -> Iterator["Finding"]:
    """The same, with `tracks` for the frames of each video."""
    for _, own in groupby(results, lambda one: one.image.path):
        tracker = Tracker()
        for one in own:
            frame = one.image.frame
            yield one._replace(tracks=tracker(one.found, frame[1])) if frame else one


class Tally:
    """The total of each class, in which a track counts once, as the class that it had most."""

    def __init__(self) -> None:
        self._untracked: Counter[str] = Counter()
        self._frames: Counter[object] = Counter()
        self._tracks: dict[tuple[object, int], Counter[str]] = defaultdict(Counter)

    def add(self, one: "Finding") -> None:
        for name, count in one.found.counts.items():
            self._untracked[name] += count if one.tracks is None else 0
        if one.tracks is not None:
            self._frames[one.image.path] += 1
            for number, name in zip(one.tracks, one.found.class_name, strict=True):
                self._tracks[one.image.path, number][name] += 1

    @property
    def totals(self) -> dict[str, int]:
        totals = dict(self._untracked)
        for (video, _), names in self._tracks.items():
            if names.total() >= min(LEAST_FRAMES, self._frames[video]):
                totals[names.most_common(1)[0][0]] += 1
        return totals
