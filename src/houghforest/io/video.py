"""Video files in and out, through the FFmpeg inside OpenCV."""

import math
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from houghforest.data.arrays import Array
from houghforest.errors import InputError, InputWarning
from houghforest.io.files import reading
from houghforest.io.limits import check_pixels

# What FFmpeg and OpenCV print about a damaged file would bury our one message about it.
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_ERROR)

_USUAL_RATE = 25.0
# Some containers only estimate their length.
_COMPLETE = 0.95


class Still(NamedTuple):
    """One frame: its number from 0, its time, and its upright RGB pixels."""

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

    def stills(self, every: int = 1) -> Iterator[Still]:
        """The first frame, and each `every`-th after it."""
        with self._capture() as capture:
            for number in count():
                if not capture.grab():
                    break
                if number % every == 0:
                    seconds = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
                    yield Still(number, seconds, self._pixels(capture))
        if not number:
            raise InputError(f"{self.path}: holds no frame that can be decoded")
        if number + 1 < _COMPLETE * self.length:
            message = f"{self.path}: ends after {number:,} of the {self.length:,} frames it states"
            warnings.warn(f"{message}; it may be damaged", InputWarning, stacklevel=2)

    def glimpses(self, most: int) -> Iterator[Array]:
        """A few frames, spread over the whole."""
        with self._capture() as capture:
            for number in np.unique(np.arange(most) * self.length // most).tolist():
                capture.set(cv2.CAP_PROP_POS_FRAMES, number)
                if capture.grab():
                    yield self._pixels(capture)

    def _pixels(self, capture: cv2.VideoCapture) -> Array:
        with reading(self.path, "a video"):
            return cv2.cvtColor(capture.retrieve()[1], cv2.COLOR_BGR2RGB)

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
            sides = cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT
            check_pixels(self.path, *(int(capture.get(side)) for side in sides))
            capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
            yield capture
        finally:
            capture.release()


@contextmanager
def writing_video(path: Path, rate: float) -> Iterator[Callable[[Array], None]]:
    """Gives `add(rgb)` for an MPEG-4 file. Every frame takes the size of the first."""
    writer, size = cv2.VideoWriter(), list[int]()

    def add(rgb: Array) -> None:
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
