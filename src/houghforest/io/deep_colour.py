"""The bands of PNG, PPM and JPEG 2000 files that Pillow would cut to 8 bits or take for alpha."""

import re
from typing import IO, Any

import numpy as np

from houghforest.data.arrays import Array
from houghforest.io.files import CUT_SHORT

_CODESTREAM = b"\xff\x4f\xff\x51"
# Where the bits of a sample are stated: in a PNG, and in the codestream of a JPEG 2000.
_PNG_BITS, _CODESTREAM_BITS = 24, 42


def deep_pixels(image: Any, file: IO[bytes]) -> Array | None:
    """The stored pixels of an opened picture, scaled to their type. `None` if Pillow's will do."""
    if image.format == "PNG" and (image.mode != "I;16" or "transparency" in image.info):
        if _content(file, _PNG_BITS + 1)[_PNG_BITS] == 16:
            from imagecodecs import png_decode

            return png_decode(_content(file))
    elif image.format == "JPEG2000" and image.mode in ("LA", "RGB", "RGBA"):
        content = _content(file)
        bits = content[content.index(_CODESTREAM) + _CODESTREAM_BITS] + 1
        if 8 < bits <= 16 or (bits == 8 and image.mode != "RGB"):
            from imagecodecs import jpeg2k_decode

            return jpeg2k_decode(content) << (-bits % 8)
    elif image.format == "PPM" and image.mode == "RGB" and image.tile[0].codec_name != "raw":
        codec, _, start, (_, white) = image.tile[0]
        if white > 255:
            values = _ppm_values(_content(file)[start:], codec, image.width * image.height * 3)
            return np.rint(values * (65535 / white)).astype(np.uint16).reshape(image.height, -1, 3)
    return None


def has_alpha(image: Any, file: IO[bytes]) -> bool:
    """Whether a second or fourth band is alpha. A satellite's JPEG 2000 defines no channels."""
    return image.format != "JPEG2000" or b"cdef" in _content(file).partition(_CODESTREAM)[0]


def _ppm_values(data: bytes, codec: str, count: int) -> Array:
    if codec == "ppm_plain":
        values = np.array(re.sub(rb"#.*", b"", data).split(), int)
    else:
        values = np.frombuffer(data, ">u2", len(data) // 2)
    if len(values) < count:
        raise ValueError(CUT_SHORT)
    return values[:count]


def _content(file: IO[bytes], size: int = -1) -> bytes:
    file.seek(0)
    return file.read(size)
