from dataclasses import replace

import numpy as np
import pytest

import houghforest as hf
from houghforest.data import Raster

SHAPES = {"classes": ("disc", "wedge")}


def boxes_only(dataset):
    samples = [replace(s, objects=replace(s.objects, outlines=None)) for s in dataset]
    return replace(dataset, samples=samples)


@pytest.fixture(scope="module")
def model(scenes):
    return hf.Detector(effort="fast").fit(boxes_only(scenes(6, **SHAPES)))


@pytest.fixture(scope="module")
def test(scenes):
    return scenes(3, seed=1, **SHAPES)


def test_boxes_alone_teach_outlines(model, test):
    scores = hf.evaluate(model, test, masks=True).per_class
    assert min(scores[name]["mask_ap"] for name in SHAPES["classes"]) > 0.7


def test_masks_leave_the_boxes_alone_and_do_not_overlap(model, test):
    image = test[0].read()
    found, plain = (model.predict(image, confidence=0, masks=masks) for masks in (True, False))
    assert plain.mask is None
    assert np.array_equal(found.xyxy, plain.xyxy)
    assert found.mask.sum(0).max() == 1


def test_a_saved_model_draws_the_same_masks_on_any_threads(model, test, tmp_path):
    model.save(tmp_path / "model.safetensors")
    masks = [
        hf.load(tmp_path / "model.safetensors", jobs=jobs).predict(test[0].read(), masks=True).mask
        for jobs in (1, 2)
    ]
    assert np.array_equal(masks[0], masks[1])
    assert np.array_equal(masks[0], model.predict(test[0].read(), masks=True).mask)


def test_objects_in_a_tiled_image_are_outlined_whole(model, scenes):
    wide = scenes(1, seed=2, size=(1500, 144), objects=(14, 14), **SHAPES)
    assert len(model.model.tiling.tiles(wide[0].objects.size)) > 1
    assert hf.evaluate(model, wide, masks=True).overall["mask_ap50"] > 0.85


def test_pixels_without_data_are_in_no_mask(model, test):
    pixels = test[0].read().pixels
    valid = np.indices(pixels.shape[:2])[1] % 8 > 0
    masks = model.predict(Raster(pixels, valid), masks=True).mask
    assert masks.any()
    assert not masks[:, ~valid].any()


@pytest.mark.parametrize("shape", [(1, 1), (2, 300), (144, 192)])
@pytest.mark.parametrize("brightest", [0, 255])
@pytest.mark.filterwarnings("ignore::houghforest.InputWarning")
def test_blank_noisy_and_tiny_images_finish(model, shape, brightest):
    image = np.random.default_rng(0).integers(0, brightest + 1, (*shape, 3), np.uint8)
    found = model.predict(image, confidence=0, masks=True)
    assert found.mask.shape == (len(found), *shape)
