from dataclasses import replace

import numpy as np
import pytest

import houghforest as hf

LARGE = {"side": (40, 56), "objects": (2, 3)}


@pytest.fixture(scope="module")
def model(scenes):
    dataset = scenes(10, **LARGE)
    samples = [replace(s, objects=replace(s.objects, outlines=None)) for s in dataset]
    return hf.Detector("hfrf", "classic").fit(replace(dataset, samples=samples))


def test_the_field_finds_and_outlines_instances(model, scenes):
    scores = hf.evaluate(model, scenes(4, seed=1, **LARGE), masks=True).overall
    assert scores["ap50"] > 0.75
    assert scores["mask_ap50"] > 0.75
    assert scores["recall"] > 0.6


def test_a_saved_model_finds_the_same_disjoint_masks(model, scenes, tmp_path):
    image = scenes(1, seed=2, **LARGE)[0].read()
    model.save(tmp_path / "model.safetensors")
    loaded = hf.load(tmp_path / "model.safetensors")
    found = loaded.predict(image, masks=True)
    assert np.array_equal(found.mask, model.predict(image, masks=True).mask)
    assert found.mask.sum(0).max() == 1
    assert loaded.predict(image).mask is None
    assert loaded.describe() == model.describe()


@pytest.mark.parametrize("shape", [(1, 1), (90, 120)])
@pytest.mark.parametrize("brightest", [0, 255])
@pytest.mark.filterwarnings("ignore::houghforest.InputWarning")
def test_blank_noisy_and_tiny_images_finish(model, shape, brightest):
    image = np.random.default_rng(0).integers(0, brightest + 1, (*shape, 3), np.uint8)
    found = model.predict(image, confidence=0, masks=True)
    assert found.mask.shape == (len(found), *shape)


def test_each_object_of_a_mosaic_is_found_once_with_its_mask(model, scenes):
    mosaic = scenes(1, seed=3, size=(760, 300), side=LARGE["side"], objects=(20, 20))
    scores = hf.evaluate(model, mosaic, masks=True, scale=1).overall
    assert min(scores["mask_ap50"], scores["recall"], scores["precision"]) > 0.85


def test_what_it_cannot_do_is_said(model, scenes):
    sample = scenes(1)[0]
    with pytest.raises(hf.InputError, match="keeps no votes"):
        model.explain(sample.read(), sample.objects[0])
    with pytest.raises(hf.InputError, match="smaller than the regions"):
        hf.Detector("hfrf", "classic").fit([np.zeros((300, 300))], [[[5, 5, 8, 8]]])
