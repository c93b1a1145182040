from dataclasses import replace

import cv2
import numpy as np
import pytest

import houghforest as hf
from houghforest.data import Raster, boxes
from houghforest.networks.dinov2 import Network
from houghforest.tiling.scale import Resolution, Scale


@pytest.fixture(scope="module")
def model(scenes):
    return hf.Detector(effort="fast", jobs=1).fit(scenes(8))


@pytest.fixture(scope="module", params=[False, True], ids=["keeps pixels", "follows the image"])
def either(request, model):
    scale = replace(model.model.tiling, follows_image=request.param)
    return hf.Detector.of(replace(model.model, tiling=scale), jobs=1)


@pytest.fixture
def views(monkeypatch):
    """Each view that goes through the backbone."""
    seen, tokens = [], Network.tokens
    monkeypatch.setattr(Network, "tokens", lambda *given: seen.append(given[1]) or tokens(*given))
    return seen


def assert_found(found, xyxy):
    assert len(found) == len(xyxy) and boxes.iou(xyxy, found.xyxy).max(1).min() > 0.6


def test_a_mosaic_keeps_the_pixel_size(either, scenes):
    (sample,) = scenes(1, 1, size=(576, 432), objects=(20, 20))
    found = either.predict(sample.read())
    assert found.scale == 1
    assert_found(found, sample.objects.xyxy)


@pytest.mark.parametrize("zoom", [0.5, 0.8, 1.33, 2, 5])
def test_a_photograph_at_another_resolution_is_resized(zoom, either, scenes):
    (sample,) = scenes(1, 1)
    image = cv2.resize(sample.read().pixels, None, fx=zoom, fy=zoom)
    found = either.predict(image)
    assert found.scale == pytest.approx(zoom, rel=0.07)
    assert_found(found, sample.objects.xyxy * zoom)
    assert (found.xyxy == either.predict(image, scale="image").xyxy).all()
    assert either.explain(image, found[0]).sources


def test_the_scale_of_a_resized_image_is_exact(model, scenes):
    image = cv2.resize(scenes(1, 1)[0].read().pixels, None, fx=1.25, fy=1.25)
    assert model.predict(image).scale == pytest.approx(1.25)


def test_a_slightly_wider_image_keeps_the_pixel_size(model, scenes):
    assert model.predict(scenes(1, 1, size=(280, 144))[0].read()).scale == 1


def test_an_image_without_objects_gets_what_training_suggests(either, scenes):
    image = scenes(1, 1, size=(576, 432), objects=(0, 0))[0].read()
    found, scale = either.predict(image), either.model.tiling
    assert len(found) == 0 and found.scale == pytest.approx(scale.expected(image.size))


def test_a_familiar_size_or_a_stated_scale_is_not_checked(model, scenes, views):
    model.predict(scenes(1, 1, size=(196, 146))[0].read())
    model.predict(scenes(1, 1, size=(576, 432))[0].read(), scale=3)
    assert len(views) == 2


@pytest.mark.parametrize("scale", [0, -1, 1e-4, np.nan, np.inf, "photo"])
def test_a_senseless_scale_is_refused(scale, model, scenes):
    with pytest.raises(hf.InputError, match="the scale is"):
        model.predict(scenes(1)[0].read(), scale=scale)


def test_an_object_on_a_seam_is_found_once_with_a_whole_mask(model, scenes):
    (sample,) = scenes(1, 2, size=(1300, 150), objects=(45, 45))
    truth, scale = sample.objects, model.model.tiling
    seams = [tile.core[2] for tile in scale.tiles(truth.size, 1)]
    cut = np.flatnonzero([any(x0 < x < x1 for x in seams) for x0, _, x1, _ in truth.xyxy])
    found = model.predict(sample.read(), masks=True, scale=1)
    assert len(cut) >= 2
    for wanted in truth[cut].mask:
        shared = (found.mask & wanted).sum((1, 2)) / (found.mask | wanted).sum((1, 2))
        assert shared.max() > 0.85 and np.count_nonzero(shared > 0.05) == 1


def test_tiles_without_data_are_skipped(model, scenes, views):
    (sample,) = scenes(1, 2, size=(2000, 150), objects=(30, 30))
    valid = np.indices((150, 2000))[1] < 200
    found = model.predict(Raster(sample.read().pixels, valid), masks=True, scale=1)
    assert len(views) == 1 and len(found) and not (found.mask & ~valid).any()


@pytest.mark.filterwarnings("error")
def test_a_dark_tile_is_no_cause_for_a_warning(model, scenes):
    pixels = scenes(1, 2, size=(1300, 150), objects=(30, 30))[0].read().pixels.copy()
    pixels[:, 300:] //= 32
    assert len(model.predict(pixels, scale=1))
    assert model.predict(pixels[:, 300:], scale=1).size == (1000, 150)


def test_a_mosaic_is_learned_about_as_finely_as_its_parts():
    def labels(xyxy, side):
        return hf.Detections(
            xyxy, np.zeros(len(xyxy), int), np.ones(len(xyxy)), ("a",), (side,) * 2
        )

    own = boxes.as_boxes([[0, 0, 200, 200], [500, 0, 700, 200], [200, 500, 400, 700]])
    joined = np.concatenate([own + np.tile(place, 2) * 700 for place in np.ndindex(5, 5)])
    sets = [labels(own, 700)] * 25, [labels(joined, 3500)], [labels(joined, 20_000)]
    steps = [Scale.learn(each, Resolution(600, 2.2, 8.5), 14).step for each in sets]
    assert steps == pytest.approx([steps[0]] * 3, rel=0.15)
