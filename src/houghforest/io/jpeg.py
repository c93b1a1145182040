"""The picture in a JPEG file, which may hold several or lack its end."""

from contextlib import suppress
from io import BytesIO
from typing import IO, Any

from PIL.JpegImagePlugin import JpegImageFile

from houghforest.io.files import CUT_SHORT, several_pictures

END = b"\xff\xd9"

# Made-up image data, also after each of the eight markers at which a decoder may resume.
_DATA = bytes(range(0xD0, 0x90, -1))
_MORE = _DATA + b"".join(bytes([0xFF, 0xD0 + number]) + _DATA for number in range(8))


def main_picture(image: Any, file: IO[bytes]) -> JpegImageFile:
    """The first of an opened file. Phones add previews and gain maps, which are smaller or grey."""
    kinds = [(image.size, image.mode)]
    with suppress(Exception):  # Editors drop the further pictures, and leave their index.
        for number in range(1, getattr(image, "n_frames", 1)):
            image.seek(number)
            kinds.append((image.size, image.mode))
    if (frames := kinds.count(kinds[0])) > 1:
        raise several_pictures(frames, "frames")
    file.seek(0)
    image, data_start = JpegImageFile(file), file.tell()
    file.seek(-len(END), 2)
    if file.read() == END:
        return image
    file.seek(0)
    content = file.read()  # A video or padding may follow the marker.
    return image if END in content[data_start:] else JpegImageFile(BytesIO(_completed(content)))


def _completed(content: bytes) -> bytes:
    """The file with its end marker.

    Decoders fill in what is missing without an error. So the picture is known to be whole only if
    more data would not change it.
    """
    # An interrupted copy can leave the file at its full length, with zeros for the rest.
    content = content.rstrip(b"\0\xff" if content.endswith(bytes(64)) else b"\xff")
    if _decoded(content + END) != _decoded(content + _MORE + END):
        raise ValueError(CUT_SHORT)
    return content + END


def _decoded(content: bytes) -> bytes:
    return JpegImageFile(BytesIO(content)).tobytes()
