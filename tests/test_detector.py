from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image
from skimage.data import astronaut

import houghforest as hf
from houghforest.data import Raster, boxes
from houghforest.networks.dinov2 import Backbone, load_network


@pytest.fixture(scope="module")
def training(scenes):
    """With a negative image, and a class that is declared and never used."""
    samples = [*scenes(9), *scenes(1, seed=5, objects=(0, 0))]
    return hf.Dataset(samples, ("disc", "square", "unused"), (7, 3, 9))


@pytest.fixture(scope="module")
def model(training):
    return hf.Detector(effort="fast", jobs=2).fit(training)


@pytest.fixture(scope="module")
def saved(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "shapes.safetensors"
    model.save(path)
    return path


@pytest.fixture(scope="module")
def scene(scenes):
    return scenes(1, seed=2, objects=(4, 4))[0]


def same(first, second):
    fields = "xyxy", "class_id", "confidence"
    return all(np.array_equal(getattr(first, name), getattr(second, name)) for name in fields)


def test_new_images_are_found_and_counted_at_the_default_thresholds(model, scenes):
    result = hf.evaluate(model, scenes(8, seed=1))
    assert result.ap50 > 0.97
    assert result.ap > 0.7
    assert result.overall["count_error"] < 0.1
    assert all(estimate.ap50 > 0.9 for estimate in model.summary.estimates.values())
    assert (model.category_ids, model.summary.notes) == ((7, 3, 9), ())


def test_a_path_an_array_and_a_pillow_image_agree(model, scene, tmp_path):
    picture = Image.fromarray(scene.read().pixels)
    picture.save(tmp_path / "scene.png")
    found = list(model.predict_many([picture, np.array(picture), tmp_path / "scene.png"]))
    assert all(same(model.predict(picture), other) for other in found)


def test_near_a_point_only_its_tiles_are_searched(model, scene):
    strip, box = np.tile(scene.read().pixels, (1, 12, 1)), scene.objects.xyxy[:1]
    whole, near = (model.predict(strip, scale=1, near=x) for x in (None, tuple(box[0, :2])))
    assert len(near) < len(whole) / 2
    assert same(*(x[boxes.iou(x.xyxy, box)[:, 0].argmax()] for x in (whole, near)))
    with pytest.raises(hf.InputError, match="near is 3"):
        model.predict(strip, near=3)


def test_a_lower_threshold_only_adds_weaker_detections(model, scene):
    strong, everything = (model.predict(scene.read(), confidence=c) for c in (0.3, 0))
    assert same(everything[: len(strong)], strong)


@pytest.mark.parametrize("size", [(1, 1), (3, 900), (200, 150)])
def test_blank_images_of_any_shape_hold_nothing(model, size):
    assert len(model.predict(np.full((*size, 3), 110, np.uint8))) == 0


def test_an_image_without_data_has_no_count(model, scene):
    pixels = scene.read().pixels
    with pytest.raises(hf.InputError, match="no data"):
        model.predict(Raster(pixels, np.zeros(pixels.shape[:2], bool)))


def test_votes_come_from_the_object_and_from_labels_of_its_class(model, scene):
    found = model.predict(scene.read())[0]
    patches, weights, sources = model.explain(scene.read(), found)
    assert weights[boxes.intersections(patches, found.xyxy)[:, 0] > 0].sum() > 0.95
    assert sum(s.share for s in sources if [s.class_name] == found.class_name) > 0.8
    assert {source.image for source in sources} <= set(model.training_images)


def test_threads_do_not_change_the_file(training, saved, tmp_path):
    hf.Detector(effort="fast", jobs=1).fit(training).save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == saved.read_bytes()


def test_one_image_with_one_object_is_enough(scenes):
    (sample,) = scenes(1, objects=(1, 1), classes=("disc",))
    model = hf.Detector(effort="fast").fit(
        [sample.read().pixels], [sample.objects.xyxy], [["disc"]]
    )
    assert model.summary.estimates["disc"] == (1, None, None)
    assert hf.evaluate(model, scenes(4, seed=1, classes=("disc",))).ap50 > 0.9


def test_boxes_that_are_not_on_objects_get_a_likely_cause(scenes):
    dataset = scenes(12, classes=("disc",), objects=(3, 4))
    pairs = zip(dataset, scenes(12, seed=9, classes=("disc",), objects=(3, 4)), strict=True)
    wrong = hf.Dataset([replace(other, read=own.read) for own, other in pairs], dataset.classes)
    (note,) = hf.Detector(effort="fast").fit(wrong).summary.notes
    assert "the boxes are not on them" in note


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hf.Detector(method="best"), "method is 'best'"),
        (lambda: hf.Detector(jobs=0), "jobs is 0"),
        (lambda: hf.Detector(jobs="2"), "jobs is '2'"),
        (lambda: hf.Detector(seed=None), "seed is None"),
        (lambda: hf.Detector(mirror="no"), "mirror is 'no'"),
        (lambda: hf.Detector(channels="3,1"), "a channel is '3'"),
        (lambda: hf.Detector(object_size=("a", "b")), "object size is"),
        (lambda: hf.load(None), "path is of type NoneType"),
        (lambda: hf.evaluate(hf.Detector(), "test.json"), "read_dataset"),
        (lambda: hf.Detector().predict(np.zeros((9, 9), np.uint8)), "not trained"),
        (lambda: hf.Detector().fit(["a.png"]), "images and their boxes"),
    ],
)
def test_mistakes_in_a_call_are_named(call, message):
    with pytest.raises(hf.InputError, match=message):
        call()


@pytest.mark.parametrize("images", [np.zeros((9, 9, 3), np.uint8), np.zeros((9, 9)), "a.png"])
def test_one_image_is_not_taken_for_many(model, images):
    with pytest.raises(hf.InputError, match="takes a list of images"):
        model.predict_many(images)


def test_thresholds_can_be_set_and_are_saved(saved, scene, tmp_path):
    model, image = hf.load(saved), scene.read()
    model.thresholds["disc"] = 1
    assert model.predict(image).counts == {"disc": 0, "square": 2, "unused": 0}
    model.thresholds = {"square": 1}
    model.save(tmp_path / "strict")
    assert not len(hf.load(tmp_path / "strict").predict(image))
    with pytest.raises(hf.InputError, match="'dsic'"):
        model.thresholds = {"dsic": 0.5}
    model.thresholds["disc"] = 50
    with pytest.raises(hf.InputError, match="threshold of disc is 50"):
        model.predict(image)


def test_fit_says_what_it_mended(scenes):
    (sample,) = scenes(1, classes=("disc",))
    xyxy = np.vstack([sample.objects.xyxy, sample.objects.xyxy[:1]])
    with pytest.warns(hf.InputWarning, match="duplicate"):
        hf.Detector(effort="fast").fit([sample.read().pixels], [xyxy])


def test_objects_that_were_left_unboxed_in_one_image_are_still_found(scenes):
    (sample,) = scenes(1, size=(420, 300), classes=("disc",), objects=(27, 27))
    image = sample.read().pixels
    model = hf.Detector(effort="fast").fit([image], [sample.objects.xyxy[:5]])
    assert "seem to have no label" in model.summary.notes[0]
    assert model.summary.estimates["object"] == (5, None, None)
    assert 24 <= len(model.predict(image)) <= 29


def test_unboxed_objects_are_noticed_in_several_images_too(scenes):
    *samples, new = scenes(5, size=(320, 240), classes=("disc",), objects=(16, 16))
    images, labels = [x.read().pixels for x in samples], [x.objects.xyxy for x in samples]
    model = hf.Detector(effort="fast").fit(images, [xyxy[:3] for xyxy in labels])
    assert "seem to have no label" in model.summary.notes[0]
    assert 11 <= len(model.predict(new.read())) <= 18


def test_sound_parts_of_a_circuit_do_not_pass_for_unboxed_defects(shared):
    boards = hf.read_dataset(shared / "data/deeppcb/train.json")[:8]
    assert not hf.Detector(effort="fast").fit(boards).model.record.partial


def test_the_interval_of_an_estimate_holds_the_score_on_new_images(model, scenes):
    for name, scores in hf.evaluate(model, scenes(8, seed=1)).per_class.items():
        expected = model.summary.expectations[name]
        assert 0.5 < expected.ap50[0] < scores["ap50"] <= expected.ap50[1]
        assert expected.ap[0] < scores["ap"] <= expected.ap[1] and expected.count_error < 0.2


@pytest.mark.parametrize(
    "spoil",
    [
        lambda pixels: cv2.GaussianBlur(pixels, (0, 0), 4),
        lambda pixels: pixels // 5,
        lambda pixels: np.full_like(pixels, 255),
        lambda pixels: cv2.resize(astronaut(), pixels.shape[1::-1], interpolation=cv2.INTER_AREA),
    ],
    ids=["blurred", "dark", "white", "a portrait"],
)
def test_an_image_unlike_those_of_training_is_marked(spoil, model, scenes):
    images = [sample.read().pixels for sample in scenes(4, seed=1)]
    assert [model.predict(image).unfamiliar for image in images] == [False] * 4
    assert model.predict(spoil(images[0])).unfamiliar


def test_two_bands_give_a_model_with_masks(scenes, scene):
    model = hf.Detector(effort="fast", channels=(3, 1)).fit(scenes(4))
    found = model.predict(scene.read(), masks=True)
    assert (found.mask.any(0) == scene.objects.mask.any(0)).mean() > 0.97


def test_evaluate_leaves_out_a_training_image_under_another_name(model, training, scene):
    leaked = replace(training[0], name="copy.png")
    with pytest.warns(hf.InputWarning, match="copy.png, were trained on"):
        result = hf.evaluate(model, replace(training, samples=[leaked, scene]))
    assert [each.sample for each in result.matches] == [scene]
    with pytest.raises(hf.InputError, match="trained on every image"):
        hf.evaluate(model, replace(training, samples=[leaked]))
    with pytest.warns(hf.InputWarning, match="These are the training images"):
        assert len(hf.evaluate(model, training[:2]).matches) == 2


def test_a_loaded_model_trains_again_with_its_settings(scenes, tmp_path):
    settings = {"mirror": False, "use_depth": False, "object_size": (20, 50), "window": 5}
    model = hf.Detector("grouped", effort="fast", backbone="small", seed=3, **settings)
    model.fit(scenes(2)).save(tmp_path / "first")
    hf.load(tmp_path / "first").fit(scenes(2)).save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "first").read_bytes()


def test_a_loaded_model_is_the_same_model(model, saved, scene):
    loaded = hf.load(saved)
    assert same(*(each.predict(scene.read(), confidence=0) for each in (model, loaded)))
    assert loaded.describe() == model.describe()


def test_other_rounding_in_the_backbone_finds_the_same_objects(model, scenes, monkeypatch):
    """Exact arithmetic differs from our integers by more than any two machines do."""
    images = [sample.read() for sample in scenes(4, seed=3)]
    usual = list(model.predict_many(images, confidence=0.5))
    backbone = model.model.features.backbone
    floats = load_network(backbone, arithmetic="floats")
    monkeypatch.setattr(Backbone, "load", lambda *_, **__: floats)
    for found, exact in zip(usual, model.predict_many(images, confidence=0.3), strict=True):
        overlap = boxes.iou(found.xyxy, exact.xyxy)
        assert overlap.max(1).min() > 0.9
        assert found.confidence == pytest.approx(exact.confidence[overlap.argmax(1)], abs=0.1)
