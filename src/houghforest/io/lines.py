"""One image's result as a JSON object, for `predict --json` and `serve`."""

from collections.abc import Mapping
from typing import Any

from houghforest.io.formats.coco import run_lengths
from houghforest.io.results import Result


def as_json(result: Result, thresholds: Mapping[str, float]) -> dict[str, Any]:
    """A mask is in COCO's compressed run lengths."""
    found, objects = result.found, []
    for (name, xyxy, confidence), crop in zip(result.rows(), found.crops, strict=True):
        mask = {} if crop is None else {"mask": run_lengths(crop, found.size)}
        objects.append({"class": name, "confidence": confidence, "xyxy": xyxy, **mask})
    for each, track in zip(objects, result.tracks or (), strict=False):
        each["track"] = track
    return {
        "image": result.image.name,
        "width": found.size[0],
        "height": found.size[1],
        **result.circumstances(),
        "thresholds": dict(thresholds),
        "counts": found.counts,
        "objects": objects,
    }
