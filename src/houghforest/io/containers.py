"""What OpenCV and Pillow do not tell about two containers: Matroska, and MP4's boxes.

WebM is Matroska. MOV, HEIF and AVIF are made of boxes.
"""

import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from houghforest.io.orientation import Orientation

_FIRST_BOXES = (b"ftyp", b"moov", b"mdat", b"wide", b"free")
_CONTENT_BOXES = (b"moov", b"moof", b"mdat", b"meta")
_MATROSKA, _SEGMENT = b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"
# A ProjectionPoseYaw of 180 or -180 degrees, which is how Matroska states a mirror.
_MIRROR = re.compile(rb"\x76\x73(\x88[\x40\xc0]\x66\x80\0{5}|\x84[\x43\xc3]\x34\0\0)")
_HEADER_BYTES = 2**13


class Track(NamedTuple):
    """The first video track: its length after edits, or 0, and the move that makes it upright."""

    seconds: float
    orientation: Orientation


def is_cut_short(path: Path) -> bool:
    """Whether the file has one of these containers, and ends in the middle of its content."""
    size = path.stat().st_size
    before, _, segment = _matroska_header(path).partition(_SEGMENT)
    if segment:
        # The leading zeros of a length tell how many bytes it takes. All ones mean unknown.
        width = 9 - segment[0].bit_length()
        unknown = 2 ** (7 * width) - 1
        length = int.from_bytes(segment[:width]) & unknown
        return length != unknown and len(before) + len(_SEGMENT) + width + length > size
    with path.open("rb") as file:
        return any(end > size and kind in _CONTENT_BOXES for kind, end in _top_boxes(file))


def is_mirrored_matroska(path: Path) -> bool:
    """Whether the file is Matroska, and a player mirrors it."""
    return bool(_MIRROR.search(_matroska_header(path)))


def mp4_track(path: Path) -> Track | None:
    """`None` for a file with another container."""
    with path.open("rb") as file:
        movie = next((end for kind, end in _top_boxes(file) if kind == b"moov"), 0)
        ticks_a_second = 0
        for kind, end in _boxes(file, movie):
            if kind == b"mvhd":
                (ticks_a_second,) = _fields(file, ">11xI", ">19xI")
            elif kind == b"trak" and any(kind == b"tkhd" for kind, _ in _boxes(file, end)):
                ticks, a, b, c, d, width = _fields(file, ">19xI16x2i4x2i16xI", ">27xQ16x2i4x2i16xI")
                if width and ticks_a_second:
                    # The matrix takes x, y to a x + c y, b x + d y.
                    turn = Orientation(a + b < 0, c + d < 0, abs(b) > abs(a))
                    known = ticks not in (2**32 - 1, 2**64 - 1)
                    return Track(known * ticks / ticks_a_second, turn)
    return None


def _matroska_header(path: Path) -> bytes:
    with path.open("rb") as file:
        return header if (header := file.read(_HEADER_BYTES)).startswith(_MATROSKA) else b""


def _top_boxes(file: BinaryIO) -> Iterator[tuple[bytes, int]]:
    is_mp4, size = file.read(8)[4:] in _FIRST_BOXES, file.seek(0, 2)
    file.seek(0)
    return _boxes(file, size if is_mp4 else 0)


def _boxes(file: BinaryIO, limit: int) -> Iterator[tuple[bytes, int]]:
    """The type and end of each box from here on, with the file at the start of its content."""
    while (start := file.tell()) + 8 <= limit and len(header := file.read(8)) == 8:
        size = int.from_bytes(header[:4])
        size = int.from_bytes(file.read(8)) if size == 1 else size or limit - start
        if size < 8:
            return
        yield header[4:], start + size
        file.seek(min(start + size, limit))


def _fields(file: BinaryIO, *layouts: str) -> tuple[int, ...]:
    """The fields of a box, by the layout of its version."""
    return struct.unpack_from(layouts[file.read(1) == b"\1"], file.read(128))
