"""LabelMe files that a model filled in, and telling whether a person has since checked them.

LabelMe shows a file's `flags` as tick boxes, and saves unknown keys as it found them.
"""

import hashlib
import json
from pathlib import Path
from typing import Any

ACCEPTED = "accepted"
UNCHECKED = "unchecked suggestion"
_KEY = "houghforestSuggestion"
_LABEL_SUFFIXES = (".json", ".xml", ".txt", ".geojson", ".roi", ".zip", "_masks.png", "_masks.tif")


def as_suggestion(document: dict[str, Any]) -> bytes:
    """A LabelMe file that does not count as labels until it is edited or accepted."""
    shapes = [{k: v for k, v in shape.items() if k != "score"} for shape in document["shapes"]]
    flags = {ACCEPTED: False, **document["flags"]}
    marked = {**document, "shapes": shapes, "flags": flags, _KEY: _digest(shapes)}
    return json.dumps(marked, indent=1).encode()


def is_unchecked(document: dict[str, Any]) -> bool:
    """Whether this is a suggestion with its shapes as they were written, and not accepted."""
    if _KEY not in document or (document.get("flags") or {}).get(ACCEPTED):
        return False
    return document[_KEY] == _digest(document["shapes"])


def as_plain(document: dict[str, Any]) -> dict[str, Any]:
    """The same without the marks of a suggestion."""
    if _KEY not in document:
        return document
    flags = {
        name: value for name, value in (document.get("flags") or {}).items() if name != ACCEPTED
    }
    return {key: value for key, value in document.items() if key != _KEY} | {"flags": flags}


def has_label_file(image: Path) -> bool:
    """Whether a file beside the image, and named after it, may hold its labels."""
    return any(image.with_name(image.stem + suffix).exists() for suffix in _LABEL_SUFFIXES)


def _digest(shapes: list[dict[str, Any]]) -> str:
    """Blind to what saving alone may change: other keys, order, and the last digits."""
    drawn = sorted(
        (str(shape["label"]), sorted({round(100 * v) for point in shape["points"] for v in point}))
        for shape in shapes
    )
    return hashlib.sha256(json.dumps(drawn).encode()).hexdigest()[:16]
