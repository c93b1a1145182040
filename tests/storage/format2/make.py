"""Made the models and results in this folder. Run it with commit 8d14b41, from that commit's root:

PYTHONPATH=src:tests python path/to/make.py
"""

import json
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
from conftest import draw_scenes
from houghforest.features.dinov2 import Backbone
from PIL import Image

import houghforest as hf

FOLDER = Path(__file__).parent
SCENES = draw_scenes(6)
MODELS = {
    "default-small": (hf.Detector(), draw_scenes(6, side=(12, 60), objects=(4, 7))),
    "default-base": (hf.Detector(effort="fast", backbone="base"), SCENES),
    "combined-classic": (hf.Detector("combined", "classic", effort="fast"), SCENES[:3]),
    "full-classic": (hf.Detector("full", "classic", effort="fast", mirror=False), SCENES[:3]),
    "grouped-dinov2": (hf.Detector("grouped", effort="fast", object_size=(24, 48)), SCENES[:3]),
    "depth": (hf.Detector(effort="fast"), SCENES),
    "hfrf": (hf.Detector("hfrf"), SCENES),
    "rfrf": (hf.Segmenter("classic"), SCENES),
}


def depth_of(sample):
    return np.where(sample.objects.mask.any(0), 600, 900).astype(np.uint16)


def prepared(name, sample):
    if name == "depth":
        raster = replace(sample.read(), depth=depth_of(sample).astype(np.float32))
        return replace(sample, read=lambda: raster)
    if name == "rfrf":
        classes = np.tensordot(sample.objects.class_id + 1, sample.objects.mask, 1)
        return replace(sample, read_classes=lambda: classes)
    return sample


if __name__ == "__main__":
    test = draw_scenes(1, seed=5, side=(14, 44), objects=(7, 7))[0]
    Image.fromarray(test.read().pixels).save(FOLDER / "scene.png")
    Image.fromarray(depth_of(test)).save(FOLDER / "depth.png")
    tokens = Backbone().load().tokens(test.read().pixels[:140, :140])
    (FOLDER / "tokens.crc").write_text(f"{zlib.crc32(tokens.tobytes())}\n")
    results = {}
    for name, (model, scenes) in MODELS.items():
        classes = ("ground", *scenes.classes) if name == "rfrf" else scenes.classes
        model.fit(replace(scenes, samples=[prepared(name, x) for x in scenes], classes=classes))
        model.save(FOLDER / f"{name}.safetensors")
        results[name] = {"described": model.describe()}
        if name == "rfrf":
            painted = model.predict(FOLDER / "scene.png")
            Image.fromarray(painted.astype(np.uint8)).save(FOLDER / "rfrf.png")
            continue
        depth = FOLDER / "depth.png" if name == "depth" else None
        found = model.predict(FOLDER / "scene.png", masks=True, depth=depth)
        results[name] |= {
            "xyxy": found.xyxy.round(2).tolist(),
            "class_name": found.class_name,
            "confidence": found.confidence.round(4).tolist(),
            "area": [crop.area for crop in found.crops],
        }
    lines = (f"{json.dumps(name)}: {json.dumps(result)}" for name, result in results.items())
    (FOLDER / "results.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
