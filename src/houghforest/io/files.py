"""Reading users' files, so that every failure becomes a message that names the file."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from houghforest.errors import InputError
from houghforest.io.limits import MAX_LABEL_BYTES, check_bytes

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_IMAGE_NAME = re.compile(r"\.(jpe?g|jpe|jfif|png|tiff?|bmp|webp|gif|p[bgnp]m|jp2|avif)$", re.I)
_VIDEO_NAME = re.compile(r"\.(mp4|m4v|mov|avi|mkv|webm|mpe?g|m2?ts|wmv|asf|ogv|3gp)$", re.I)


@contextmanager
def reading(path: Path | str, what: str) -> Iterator[None]:
    """Turns whatever goes wrong while `path` is read as `what` into an `InputError`."""
    try:
        yield
    except InputError:
        raise
    # Decoders raise types of their own, and a wrong structure in a file surfaces as almost any.
    except Exception as error:
        raise InputError(f"{path}: cannot be read as {what}: {_cause(error)}") from error


def _cause(error: Exception) -> str:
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
    from defusedxml.ElementTree import fromstring

    with reading(path, "XML"):
        return fromstring(read_bytes(path).lstrip())


def is_image(path: Path | str) -> bool:
    """Whether the name ends like an image file's."""
    return bool(_IMAGE_NAME.search(str(path)))


def is_video(path: Path | str) -> bool:
    """Whether the name ends like a video file's."""
    return bool(_VIDEO_NAME.search(str(path)))


def natural_order(path: Path | str) -> list[str]:
    """A sort key that puts `frame2` before `frame10`."""
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path)), str(path)]


def walk(folder: Path, depth: int = 32) -> list[Path]:
    """The files down to `depth` folders below `folder`, in order, without hidden ones."""
    found, seen = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        here = Path(parent)
        if (real := here.resolve()) in seen:
            folders.clear()
            continue
        seen.add(real)
        deeper = len(here.parts) - len(folder.parts) < depth
        folders[:] = sorted(f for f in folders if deeper and not f.startswith((".", "__MACOSX")))
        found += [here / name for name in names if not name.startswith(".")]
    return sorted(found, key=natural_order)
