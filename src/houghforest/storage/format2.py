"""From format 2, which named Python classes, to format 3.

The numbers here are the constants that format 2 left in the code. They are never retuned.
"""

from typing import Any

import numpy as np

from houghforest.data.arrays import Array

Node = dict[str, Any]

SEARCH = {"least_presence": 0.03, "least_support": 0.02, "area_power": 0.85, "same": 0.7}
SEARCH |= {"shrink": 0.6, "shrunk_presence": 0.2, "shrunk_same": 0.5, "shrunk_support": 0.3}
RULES = {"same": 0.7, "converged": 0.85, "support_power": 0.3, "classes_per_box": 3}
RULES |= {"least_score": 0.002}
SUPPRESSION = {"same": 0.7, "softness": 0.2, "nested": 0.5, "other_class": 0.7}
RESCAN = {"zoom": 1.5, "small_cells": 4, "doubt_share": 0.2, "least_doubt": 0.25, "longest": 12}
CUES = "bias", "outside", "figure", "shape", "vote", "outvoted", "rival", "colour"
CUE_WEIGHTS = {
    "before_colour": dict(zip(CUES, (-0.9, -5, 5.9, 1.1, 2, 2.8, -0.3, 0), strict=True)),
    "with_colour": dict(zip(CUES, (-1.1, -4.5, 2.8, 0.8, 1.3, 1.6, -0.4, 1.6), strict=True)),
}
SETTINGS: Node = dict.fromkeys(["backbone", "mirror", "object_size", "window", "leaf_depth"])
SETTINGS |= {"effort": "balanced", "use_depth": True, "oblique": True, "variant": 3, "seed": 0}

KINDS = {
    "Backbone": "dinov2",
    "Brush": "smoothing",
    "Calibration": "logistic calibration",
    "ClassicFeatures": "classic channels",
    "Depth": "depth",
    "LearnedFeatures": "tokens",
    "Patches": "pixel differences",
    "Projection": "projection",
    "Published": "published hough forests",
    "Pyramid": "pyramid",
    "Refiner": "edge refiner",
    "RegionForest": "region forest",
    "Scale": "scale levels",
    "Summary": "summary",
    "Tokens": "directions",
}
RENAMED = {
    ("Brush", "pressure"): "weights",
    ("Independent", "questions"): "tests",
    ("Suspect", "kind"): "doubt",
}


def migrate(tree: Node, arrays: dict[str, Array]) -> Node:
    """The tree of format 3. `arrays` is changed to go with it."""
    convert = {"Trained": _voting, "InstanceModel": _hfrf, "SemanticModel": _rfrf}[tree["type"]]
    return convert(_renamed(tree), arrays)


def _stage(kind: str, **settings: Any) -> Node:
    return {"kind": kind, "version": 1, "settings": settings}


def _renamed(node: Any) -> Any:
    if isinstance(node, list):
        return list(map(_renamed, node))
    if not isinstance(node, dict):
        return node
    # A table by class name may have a class called "type", but that one's value is no text.
    old = node.pop("type") if isinstance(node.get("type"), str) else ""
    fields = {RENAMED.get((old, key), str(key)): _renamed(value) for key, value in node.items()}
    if old == "Intensity":
        fields |= {"encodings": [], "full_scales": [], "brightness": []}
    return _stage(KINDS[old], **fields) if old in KINDS else fields


def _put(arrays: dict[str, Array], **new: Array) -> dict[str, str]:
    arrays.update(new)
    return {name: name for name in new}


def _voting(old: Node, arrays: dict[str, Array]) -> Node:
    voter, polish, objects = old["finder"]["voter"], old["finder"]["polish"], old["objects"]
    class_ids, scale = arrays[old["class_ids"]], old["scale"]["settings"]
    scale["cell"] = 14 if old["features"]["kind"] == "tokens" else 4
    thresholds = np.ones(len(old["classes"]))
    thresholds[class_ids] = arrays[old["calibration"]["settings"]["thresholds"]]
    # These two counted along all the classes, and not along those that had objects.
    arrays[old["figure"]["shapes"]] = arrays[old["figure"]["shapes"]][class_ids]
    arrays[objects["class_id"]] = class_ids.searchsorted(arrays[objects["class_id"]]).astype("i4")
    turns = {"mirrored": old["symmetry"]["mirror"], "turned": old["symmetry"]["turn"]}
    kept = "classes", "category_ids", "class_ids", "intensity", "features", "calibration", "summary"
    return _stage(
        "detector",
        **{name: old[name] for name in kept},
        settings=_voting_settings(old),
        method=old["settings"]["method"],
        thresholds=thresholds.tolist(),
        tiling=old["scale"],
        proposer=_hough_forest(voter, arrays) if "stage" in voter else voter,
        heads=[_stage("box head", **polish, rules=RULES)] if polish else [],
        suppression=_stage("soft suppression", **SUPPRESSION),
        zooms=_stage("rescan", **RESCAN) if _rescans(old, arrays) else None,
        outliner=_stage("colour field", prior=old["figure"] | CUE_WEIGHTS),
        record=_stage("training record", **objects, **turns, fingerprints=[]),
    )


def _voting_settings(old: Node) -> Node:
    """Format 2 kept few settings. These others train a model like the one in the file."""
    features, scale = old["features"]["settings"], old["scale"]["settings"]
    settings = SETTINGS | old["settings"] | {"channels": old["intensity"]["channels"] or None}
    settings |= {"use_depth": bool(features["depth"])}
    settings |= {"mirror": None if old["symmetry"]["mirror"] else False}
    if backbone := features.get("backbone"):
        settings["backbone"] = backbone["settings"]["release"]["repository"].split("-")[-1]
    if second := old["finder"]["voter"].get("settings", {}).get("second"):
        grouping = second["reader"]["grouping"]
        settings |= {"window": grouping["window"], "leaf_depth": grouping["depth"]}
        settings |= {"oblique": grouping["oblique"]}
    if "object_cells" in scale and (backbone or scale["image_sizes"][0] == 1):
        least = scale["step"] * scale["object_cells"]
        settings["object_size"] = [least, least * scale["levels"][-1]]
    return settings


def _hough_forest(voter: Node, arrays: dict[str, Array]) -> Node:
    stage = voter["stage"]
    shares, vectors = arrays[stage["shares"]], arrays[stage["vectors"]]
    return _stage(
        "hough forest",
        parts=[voter["parts"]],
        forest=stage["forest"],
        sources=stage["sources"],
        search=_stage("mean shift", **SEARCH),
        **_put(arrays, means=np.hstack([shares, vectors * (1 - shares[:, :1])])),
    )


def _rescans(old: Node, arrays: dict[str, Array]) -> bool:
    settings, scale = old["settings"], old["scale"]
    if settings["method"] != "full" or settings["effort"] == "fast" or scale["kind"] == "pyramid":
        return False
    image, xyxy, class_id = (arrays[old["objects"][x]] for x in ("image", "xyxy", "class_id"))
    pairs = np.c_[image * scale["settings"]["follows_image"], class_id]
    groups = np.unique(pairs, axis=0, return_inverse=True)[1].ravel()
    sizes = np.log(np.maximum((xyxy[:, 2:] - xyxy[:, :2]).prod(1), 1e-6)) / 2
    return bool(np.std(sizes - (np.bincount(groups, sizes) / np.bincount(groups))[groups]) > 0.35)


def _on_regions(old: Node, arrays: dict[str, Array], settings: Node) -> Node:
    reader, none = old["reader"], np.zeros(0, np.int32)
    settings |= {"channels": reader["intensity"]["channels"] or None}
    objects = _put(arrays, image=none, xyxy=np.zeros((0, 4), np.float32), class_id=none)
    known: Node = {"images": old.get("training_images", []), "fingerprints": []}
    return {
        "settings": SETTINGS | settings | {"variant": old["forest"]["settings"]["variant"]},
        "classes": old["classes"],
        "intensity": reader["intensity"],
        "tiling": _stage("whole image", long_side=[320, 480]),
        "features": _stage("regions", backbone=reader["backbone"], **reader["describer"]),
        "record": _stage("training record", **known, **objects, mirrored=False, turned=False),
    }


def _hfrf(old: Node, arrays: dict[str, Array]) -> Node:
    count = len(old["classes"])
    # A score is the odds that were the confidence, and this curve turns it back.
    curve = {"slopes": np.r_[1.0, 0], "shifts": np.zeros(count), "thresholds": np.full(count, 0.3)}
    return _stage(
        "detector",
        **_on_regions(old, arrays, old["settings"]),
        **_put(arrays, class_ids=np.arange(count, dtype=np.int32)),
        method="hfrf",
        category_ids=old["category_ids"],
        thresholds=[0.3] * count,
        proposer=_stage("field instances", forest=old["forest"], scoring=old["scoring"]),
        heads=[],
        suppression=_stage("soft suppression", **SUPPRESSION | {"same": 1, "softness": 0}),
        calibration=_stage("logistic calibration", unit=1, **_put(arrays, **curve)),
        zooms=None,
        outliner=None,
        summary=old["summary"],
    )


def _rfrf(old: Node, arrays: dict[str, Array]) -> Node:
    settings = {"method": "rfrf", "features": "dinov2" if old["reader"]["backbone"] else "classic"}
    own = {"forest": old["forest"], "smoothing": old["brush"], "estimate": old["estimate"]}
    return _stage("segmenter", **_on_regions(old, arrays, settings), **own)
