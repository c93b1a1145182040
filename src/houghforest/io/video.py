"""Video files in and out, through the FFmpeg inside OpenCV."""

import math
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from houghforest.data.arrays import Array
from houghforest.errors import InputError, InputWarning
from houghforest.io import containers
from houghforest.io.files import reading
from houghforest.io.limits import check_pixels
from houghforest.io.orientation import Orientation

_USUAL_RATE = 25.0
# Some containers only estimate their length.
_COMPLETE = 0.95
_SIDES = cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT
_TURNS = {90: 6, 180: 3, 270: 8}
"""The EXIF orientation of each clockwise turn."""


class Still(NamedTuple):
    """One frame: its number from 0, its time, and its RGB pixels as a player shows them."""

    number: int
    seconds: float
    pixels: Array


class Video:
    """A video file. `length` is the number of frames that its header states, or 0."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._capture() as capture:
            rate = capture.get(cv2.CAP_PROP_FPS)
            self.rate = rate if 0 < rate < math.inf else _USUAL_RATE
            self.length = max(int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0)
            x, y = capture.get(cv2.CAP_PROP_SAR_NUM), capture.get(cv2.CAP_PROP_SAR_DEN)
            self._pixel_aspect = x / y if min(x, y) > 0 else 1
            width, height = (capture.get(side) for side in _SIDES)
            check_pixels(path, round(width * self._pixel_aspect), round(height))
            degrees = round(capture.get(cv2.CAP_PROP_ORIENTATION_META)) % 360
            turn = Orientation.from_exif(_TURNS.get(degrees))
        # OpenCV takes a mirror for a turn, and counts the frames that an edit has trimmed off.
        with reading(path, "a video"):
            track, mirrored = containers.mp4_track(path), containers.is_mirrored_matroska(path)
        turn = turn._replace(mirror_y=turn.mirror_y != mirrored)
        self._orientation = track.orientation if track else turn
        self._seconds = (track and track.seconds) or self.length / self.rate

    def stills(self, every: int = 1) -> Iterator[Still]:
        """The first frame, and each `every`-th after it."""
        seconds = interval = 0.0
        with self._capture() as capture:
            for number in count():
                if not capture.grab():
                    break
                before, seconds = seconds, capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
                if number and seconds <= 0:  # Raw streams have no times.
                    seconds = before + 1 / self.rate
                interval = max(interval, seconds - before, 1 / self.rate)
                if number % every == 0:
                    yield Still(number, seconds, self._pixels(capture))
        if not number:
            raise InputError(f"{self.path}: holds no frame that can be decoded")
        # With a variable frame rate, the stated number of frames is only the duration in disguise.
        fewer = number + 1 < _COMPLETE * self.length
        shorter = seconds + 2 * interval < _COMPLETE * self._seconds
        if (fewer and shorter) or containers.is_cut_short(self.path):
            message = f"{self.path}: ends after {number:,} of the {self.length:,} frames it states"
            warnings.warn(f"{message}; it may be damaged", InputWarning, stacklevel=2)

    def glimpses(self, most: int) -> Iterator[Array]:
        """A few frames, spread over the whole."""
        shown = min(self.length, round(self._seconds * self.rate))
        with self._capture() as capture:
            for number in np.unique(np.arange(most) * shown // most).tolist():
                capture.set(cv2.CAP_PROP_POS_FRAMES, number)
                if capture.grab():
                    yield self._pixels(capture)

    def _pixels(self, capture: cv2.VideoCapture) -> Array:
        with reading(self.path, "a video"):
            rgb = cv2.cvtColor(capture.retrieve()[1], cv2.COLOR_BGR2RGB)
            if self._pixel_aspect != 1:
                rgb = cv2.resize(rgb, None, fx=self._pixel_aspect, fy=1)
            return self._orientation.pixels(rgb)

    @contextmanager
    def _capture(self) -> Iterator[cv2.VideoCapture]:
        with reading(self.path, "a video"):
            self.path.open("rb").close()
        # A relative name such as "udp:1.mp4" would be taken for an address.
        name = os.fsencode(self.path.absolute()).decode(errors="replace")
        capture = cv2.VideoCapture(name, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
        try:
            if not capture.isOpened():
                raise InputError(f"{self.path}: is damaged, or is a video of an unknown type")
            check_pixels(self.path, *(int(capture.get(side)) for side in _SIDES))
            capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 0)
            yield capture
        finally:
            capture.release()


@contextmanager
def writing_video(path: Path, rate: float) -> Iterator[Callable[[Array], None]]:
    """Gives `add(rgb)` for an MPEG-4 file. Every frame takes the size of the first.

    Raises:
        OSError: If the file is incomplete, of which OpenCV's writer says nothing.
    """
    writer, size, frames = cv2.VideoWriter(), list[int](), 0

    def add(rgb: Array) -> None:
        nonlocal frames
        frames += 1
        if not size:
            size.extend(side + side % 2 for side in rgb.shape[1::-1])
            code = cv2.VideoWriter.fourcc(*"mp4v")
            if not writer.open(str(path.absolute()), cv2.CAP_FFMPEG, code, rate, size):
                raise OSError("the MPEG-4 encoder did not start")
        writer.write(cv2.cvtColor(cv2.resize(rgb, size), cv2.COLOR_RGB2BGR))

    try:
        yield add
    finally:
        writer.release()
    if frames and (containers.is_cut_short(path) or _stated_length(path) != frames):
        raise OSError("it was cut short; the disk may be full")


def _stated_length(path: Path) -> int:
    with suppress(InputError):
        return Video(path).length
    return 0
