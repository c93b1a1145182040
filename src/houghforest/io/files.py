"""Reading users' files, so that every failure becomes a message that names the file."""

import json
import math
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from houghforest.errors import InputError
from houghforest.io.limits import MAX_LABEL_BYTES, check_bytes

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

CUT_SHORT = "it was cut short; copy it again from its source"

SAMPLE_FOLDER, RESULTS_FOLDER = "houghforest-check", "houghforest-results"
"""What `count` and `label` keep among the images. They hold no training labels."""

_IMAGE_SUFFIXES = """jpg jpeg jpe jfif mpo png apng bmp webp gif pbm pgm ppm pnm pfm jp2 j2k jpf jpx
    avif heic heif hif tif tiff btf tf8 svs ndpi qptiff lsm stk"""
_VIDEO_SUFFIXES = """mp4 m4v mov avi mkv webm mpg mpeg m2v mts m2ts ts vob wmv asf ogv 3gp 3g2 flv
    mxf dv mjpg mjpeg h264 h265 264 hevc"""
_UNREADABLE = {
    "a camera's raw file; develop it to JPEG or TIFF, such as with darktable": """dng cr2 cr3 crw
        nef nrw arw sr2 srf orf rw2 raf pef srw x3f 3fr iiq rwl erf kdc mrw gpr""",
    "in a microscope's own format; convert it to OME-TIFF, such as with Fiji's Bio-Formats": """czi
        zvi nd2 lif lof oib oif oir vsi ims ics mrxs scn vms bif isyntax dm3 dm4 mrc""",
    "a medical image; export it as TIFF or PNG, such as with Fiji": "dcm dicom nii nrrd mha mhd",
    "in a mapping format; convert it to GeoTIFF, such as with QGIS": "ecw sid ntf nitf bil bsq bip",
    "in a format that is not supported; save it as TIFF or PNG": """jxl jxr psd psb xcf exr tga pcx
        pam sgi ras dds qoi fits fts""",
}
_REMEDIES = {suffix: text for text, suffixes in _UNREADABLE.items() for suffix in suffixes.split()}
_IMAGES, _VIDEOS = {*_IMAGE_SUFFIXES.split(), *_REMEDIES}, {*_VIDEO_SUFFIXES.split()}


@contextmanager
def reading(path: Path | str, what: str) -> Iterator[None]:
    """Turns whatever goes wrong while `path` is read as `what` into an `InputError`."""
    try:
        yield
    except InputError:
        raise
    # Decoders raise types of their own, and a wrong structure in a file surfaces as almost any.
    except Exception as error:
        raise InputError(f"{path}: cannot be read as {what}: {cause_of(error)}") from error


def several_pictures(count: int, what: str) -> ValueError:
    """The error for an image file of which only the first picture would be searched."""
    return ValueError(f"it holds {count} {what}; save each as its own file, or all as a video")


def cause_of(error: Exception) -> str:
    """Any library's error, in words for the user."""
    match error:
        case OSError(strerror=str(reason)):
            return reason.lower()
        case KeyError():
            return f"{error} is missing"
        case UnicodeDecodeError():
            return f"byte {error.start} is not UTF-8; save the file as UTF-8"
        case RecursionError():
            return "it is nested too deeply"
        case MemoryError():
            return "there is not enough memory"
    return " ".join(str(error).split())[:300] or type(error).__name__


def read_bytes(path: Path, limit: int = MAX_LABEL_BYTES) -> bytes:
    """The content of a label file."""
    with reading(path, "a file"):
        check_bytes(path, path.stat().st_size, limit)
        return path.read_bytes()


def read_text(path: Path, limit: int = MAX_LABEL_BYTES) -> str:
    """The content of a UTF-8 file."""
    with reading(path, "text"):
        return read_bytes(path, limit).decode("utf-8-sig")


def read_lines(path: Path) -> list[str]:
    """The lines of a list of names, trimmed, without the blank ones."""
    return [name for line in read_text(path).splitlines() if (name := line.strip())]


def read_json(path: Path) -> Any:
    """The value that a JSON file holds."""
    with reading(path, "JSON"):
        return json.loads(read_bytes(path))


def read_xml(path: Path) -> "Element":
    """The root of an XML file. One that declares entities is refused."""
    from defusedxml import EntitiesForbidden
    from defusedxml.ElementTree import fromstring

    with reading(path, "XML"):
        try:
            return fromstring(read_bytes(path).lstrip())
        except EntitiesForbidden:
            raise ValueError("it declares entities, which is unsafe; remove its DOCTYPE") from None


def is_image(path: Path | str) -> bool:
    """Whether the name ends like an image file's. One that cannot be read fails in its turn."""
    return _suffix(path) in _IMAGES


def is_video(path: Path | str) -> bool:
    """Whether the name ends like a video file's."""
    return _suffix(path) in _VIDEOS


def check_format(path: Path) -> None:
    """Refuses an image format that is not read. Many raw files would pass for a small TIFF."""
    if remedy := _REMEDIES.get(_suffix(path)):
        raise InputError(f"{path}: is {remedy}")


def _suffix(path: Path | str) -> str:
    _, dot, suffix = str(path).rpartition(".")
    return suffix.lower() if dot else ""


def natural_order(path: Path | str) -> list[str]:
    """A sort key that puts `frame2` before `frame10`."""
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)), str(path)]


def walk(
    folder: Path, depth: float = math.inf, closed: Callable[[OSError], None] | None = None
) -> list[Path]:
    """The files down to `depth` folders below `folder`, in order.

    Left out are hidden files, our own folders, and a raw file beside the picture made from it.
    `closed` is told of each folder that cannot be listed.
    """
    found, seen = [], set()
    for parent, folders, names in os.walk(folder, onerror=closed, followlinks=True):
        here = Path(parent)
        if (real := here.resolve()) in seen:
            folders.clear()
            continue
        seen.add(real)
        deeper = len(here.parts) - len(folder.parts) < depth
        passed_over = ".", "__MACOSX", SAMPLE_FOLDER, RESULTS_FOLDER
        folders[:] = sorted(f for f in folders if deeper and not f.startswith(passed_over))
        names = [name for name in names if not name.startswith(".")]
        raw = {name for name in names if _suffix(name) in _REMEDIES}
        made = {name.rpartition(".")[0] for name in names if is_image(name) and name not in raw}
        found += [here / n for n in names if n not in raw or n.rpartition(".")[0] not in made]
    return sorted(found, key=natural_order)
