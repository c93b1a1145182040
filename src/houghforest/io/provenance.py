"""The comment by which a picture or video is known as a result, wherever it is moved or copied."""

import os
import struct
import zlib
from contextlib import suppress
from pathlib import Path

from houghforest.io import jpeg
from houghforest.io.files import is_video

COMMENT = b"A result of houghforest, which does not search it."

# A photo manager may put its own metadata before the comment.
_SEARCHED_BYTES = 2**16
_PNG_HEADER_BYTES = 33


def mark_as_result(file: Path) -> None:
    """Add the comment to a finished JPEG, PNG or MP4 file. Other files stay as they are."""
    match file.suffix.lower():
        case ".jpg" | ".jpeg":
            content = file.read_bytes()
            # Pillow takes a partial write of its last block for a whole one.
            if not content.endswith(jpeg.END):
                raise OSError("it was cut short; the disk may be full")
            after_jfif = 4 + int.from_bytes(content[4:6])
            segment = b"\xff\xfe" + struct.pack(">H", 2 + len(COMMENT)) + COMMENT
            file.write_bytes(content[:after_jfif] + segment + content[after_jfif:])
        case ".png":
            content, text = file.read_bytes(), b"tEXtComment\0" + COMMENT
            chunk = struct.pack(">I", len(text) - 4) + text + struct.pack(">I", zlib.crc32(text))
            file.write_bytes(content[:_PNG_HEADER_BYTES] + chunk + content[_PNG_HEADER_BYTES:])
        case ".mp4":
            # At the end, because the index gives each frame's distance from the start.
            with file.open("ab") as video:
                video.write(struct.pack(">I4s", 8 + len(COMMENT), b"free") + COMMENT)


def is_result(path: Path) -> bool:
    """Whether houghforest drew this picture or video."""
    if not os.path.isfile(path):  # Reading a pipe would empty it.  # noqa: PTH113 (never raises)
        return False
    with suppress(OSError), path.open("rb") as file:
        if is_video(path):
            file.seek(-len(COMMENT), os.SEEK_END)
        return COMMENT in file.read(_SEARCHED_BYTES)
    return False
