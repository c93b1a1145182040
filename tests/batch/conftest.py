import shutil

import cv2
import numpy as np
import pytest

import houghforest as hf
from houghforest.io.video import writing_video


@pytest.fixture(scope="session")
def originals(scenes, scene_files, tmp_path_factory):
    folder = tmp_path_factory.mktemp("batch")
    hf.Detector(effort="fast").fit(scenes(8)).save(folder / "model.safetensors")
    scene_files(folder / "labels.json", 12, seed=3)
    with writing_video(folder / "clip.mp4", 10) as add:
        for sample in scenes(6, seed=4):
            add(cv2.resize(sample.read().pixels, None, fx=2, fy=2))
    return folder


@pytest.fixture(scope="session")
def model(originals):
    return hf.load(originals / "model.safetensors", jobs=1)


@pytest.fixture
def folder(originals, tmp_path, monkeypatch):
    """The working folder: `model.safetensors`, twelve `images/`, and six frames in `clip.mp4`."""
    monkeypatch.chdir(shutil.copytree(originals, tmp_path / "job"))
    return tmp_path / "job"


@pytest.fixture(scope="session")
def assert_equal():
    def check(first, second):
        assert (first.size, first.scale, first.class_name) == (
            second.size,
            second.scale,
            second.class_name,
        )
        np.testing.assert_array_equal(first.xyxy, second.xyxy)
        np.testing.assert_array_equal(first.confidence, second.confidence)
        np.testing.assert_array_equal(first.mask, second.mask)

    return check
