import subprocess
import sys
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest

import houghforest as hf
from houghforest.data import Raster, boxes
from houghforest.heads.classifier import Classifier
from houghforest.heads.refiner import EdgeMaps
from houghforest.pipeline.efforts import EFFORTS
from houghforest.storage import file
from houghforest.voting.published.fusion import CROP_WEIGHT

METHODS = "independent", "grouped", "combined", "full"


@pytest.fixture(scope="module", autouse=True)
def little_effort():
    with pytest.MonkeyPatch.context() as patch:
        small = EFFORTS["fast"].classic_budget._replace(extra_cells=(20_000, 20_000))
        patch.setitem(
            EFFORTS, "fast", EFFORTS["fast"]._replace(classic_budget=small, published=(12, 0.15))
        )
        yield


@pytest.fixture(scope="module")
def trained(scenes):
    @cache
    def train(method, features, **settings):
        return hf.Detector(method, features, effort="fast", **{"jobs": 1} | settings).fit(scenes(8))

    return train


def ap50(model, dataset):
    return hf.evaluate(model, dataset).ap50


@pytest.mark.parametrize("features", ["classic", "dinov2"])
@pytest.mark.parametrize("method", METHODS)
def test_every_method_finds_and_outlines_objects_and_survives_its_file(
    trained, scenes, tmp_path, method, features
):
    model, test = trained(method, features), scenes(4, seed=1)
    assert ap50(model, test) > 0.7
    model.save(tmp_path / "model.safetensors")
    found = model.predict(test[0].read(), masks=True)
    again = hf.load(tmp_path / "model.safetensors").predict(test[0].read())
    assert np.array_equal(found.xyxy, again.xyxy)
    shared = (found.mask[0] & test[0].objects.mask).sum((1, 2))
    assert (shared / (found.mask[0] | test[0].objects.mask).sum((1, 2))).max() > 0.6


@pytest.mark.parametrize("kind", [("combined", "classic"), ("full", "classic"), ("full", "dinov2")])
def test_the_hough_space_of_each_class_peaks_on_one_of_its_objects(trained, scenes, kind):
    sample = scenes(1, seed=1)[0]
    heights, classes = trained(*kind).hough_space(sample.read())
    assert heights.shape == (2, 144, 192)
    assert classes == ("disc", "square")
    for class_id, plane in enumerate(heights):
        centres = boxes.centres(sample.objects.xyxy[sample.objects.class_id == class_id])
        peak = np.unravel_index(plane.argmax(), plane.shape)[::-1]
        assert np.linalg.norm(centres - peak, axis=1).min() < 8


def test_objects_cut_by_a_view_add_no_size_to_a_pyramid(scenes):
    crowded = scenes(4, objects=(12, 12), side=(28, 30))
    model = hf.Detector("independent", "classic", effort="fast").fit(crowded).model
    assert model.proposer.shapes.sizes == pytest.approx([model.tiling.object_cells], rel=0.1)


def test_crops_of_objects_teach_no_refinement(scenes):
    images, labels = [], []
    for sample in scenes(6, classes=("disc",), side=(40, 42)):
        for window in sample.objects.xyxy.astype(int):
            images.append(sample.read().part(window).pixels)
            labels.append([[0, 0, *boxes.sides(window)]])
    images += [sample.read().pixels for sample in scenes(3, 5, objects=(0, 0))]
    with pytest.warns(hf.InputWarning, match="fill their images"):
        model = hf.Detector(features="classic", effort="fast").fit(images, [*labels, [], [], []])
    assert model.describe()["fusion_weights"].popitem()[1] == CROP_WEIGHT
    assert model.model.proposer.level_gain == 1
    sample = scenes(1, 1, classes=("disc",), side=(40, 42))[0]
    found = model.predict(sample.read(), confidence=0)[: len(sample.objects)]
    assert boxes.iou(sample.objects.xyxy, found.xyxy).max(1).min() > 0.5


def test_objects_larger_than_any_in_training_are_found(trained, scenes):
    large = scenes(3, seed=2, objects=(1, 2), side=(56, 64))
    assert ap50(trained("independent", "classic"), large) > 0.7


@pytest.mark.parametrize("features", ["classic", "dinov2"])
def test_a_stated_object_size_reaches_further(trained, scenes, features):
    huge = scenes(3, seed=2, size=(480, 360), objects=(2, 2), side=(120, 140))
    method = "full" if features == "dinov2" else "independent"
    assert ap50(trained(method, features, object_size=(110, 150)), huge) > 0.7


def with_small_lookalikes(scenes, count, seed):
    """Large discs are objects, and the small ones beside them are not."""
    large = scenes(count, seed, classes=("disc",), objects=(1, 1), side=(56, 60), size=(96, 96))
    small = scenes(count, seed + 9, classes=("disc",), objects=(1, 1), side=(30, 32), size=(96, 96))

    def joined(one, other):
        pixels = np.hstack([one.read().pixels, other.read().pixels])
        objects = replace(one.objects, size=(192, 96), outlines=None)
        return replace(one, read=partial(Raster, pixels, name=one.name), objects=objects)

    return replace(large, samples=list(map(joined, large, small)))


def test_the_prior_on_sizes_is_learned_only_where_small_clutter_calls_for_it(trained, scenes):
    train, test = with_small_lookalikes(scenes, 9, 0), with_small_lookalikes(scenes, 6, 1)
    model = hf.Detector("independent", "classic", effort="fast").fit(train)
    proposer = model.model.proposer
    flat = hf.Detector.of(replace(model.model, proposer=replace(proposer, level_gain=1.0)))
    assert proposer.level_gain > 1
    assert ap50(model, test) > 0.9
    image = test[0].read()
    assert model.predict(image).confidence[0] > flat.predict(image, confidence=0).confidence[0]
    stated = trained("independent", "classic", object_size=(110, 150))
    assert stated.model.proposer.level_gain == 1


def test_a_head_that_ruins_boxes_out_of_fold_is_not_used(scenes, monkeypatch):
    monkeypatch.setattr(EdgeMaps, "moved", lambda _, xyxy: xyxy + 4)
    monkeypatch.setattr(Classifier, "__call__", lambda _, rows, folds=None: rows[:, :3] % 1)
    combined, full = (
        hf.Detector(method, "classic", effort="fast").fit(scenes(4)) for method in METHODS[2:]
    )
    image = scenes(1, seed=1)[0].read()
    expected, found = (model.predict(image, confidence=0) for model in (combined, full))
    assert np.array_equal(found.xyxy, expected.xyxy)
    assert found.confidence == pytest.approx(expected.confidence)


def test_a_file_whose_blocks_read_past_their_basis_is_refused(trained, tmp_path):
    trained("combined", "classic").save(tmp_path / "good")
    model = hf.load(tmp_path / "good").model
    model.proposer.second.reader.merged[0] = 999
    file.write(tmp_path / "bad", model)
    with pytest.raises(hf.InputError, match="blocks do not fit"):
        hf.load(tmp_path / "bad")


def test_tiles_find_what_one_tile_finds(trained, scenes):
    model, image = (
        trained("combined", "classic"),
        scenes(1, 3, size=(500, 300), objects=(9, 9))[0].read(),
    )
    tiled = hf.Detector.of(replace(model.model, tiling=replace(model.model.tiling, tile=40)))
    whole, parts = (x.predict(image, scale=1) for x in (model, tiled))
    assert len(whole) >= 7
    assert abs(len(whole) - len(parts)) <= 1
    assert np.median(boxes.iou(whole.xyxy, parts.xyxy).max(1)) > 0.8


def test_threads_do_not_change_the_model(trained, tmp_path):
    trained("combined", "classic").save(tmp_path / "one")
    trained("combined", "classic", jobs=3).save(tmp_path / "three")
    assert (tmp_path / "one").read_bytes() == (tmp_path / "three").read_bytes()


def test_the_settings_of_the_grouped_forest_are_used_and_described(trained):
    model = trained("grouped", "classic", window=7, leaf_depth=3, oblique=False)
    second = model.model.proposer.second
    assert model.describe()["grouping"] == {"window": 7, "depth": 3, "oblique": False}
    assert second.reader.merged.max() == 2**3 - 1
    assert np.count_nonzero(second.forest.weights, axis=1).max() == 1
    usual = trained("combined", "classic").describe()
    assert set(usual["fusion_weights"]) == {"disc", "square"}
    assert usual["grouping"]["blocks"] == 9


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "grouped", "window": 4}, "must be odd"),
        ({"method": "combined", "leaf_depth": 0}, "at least 1"),
        ({"method": "independent", "oblique": False}, "does not have"),
        ({"window": 7}, "does not have"),
        ({"object_size": (50, 20)}, "the least and the greatest"),
        ({"object_size": 50}, "the least and the greatest"),
        ({"method": "hfrf", "object_size": (20, 50)}, "takes no object size"),
    ],
)
def test_senseless_settings_are_refused_before_training(settings, message):
    with pytest.raises(hf.InputError, match=message):
        hf.Detector(**settings)


def test_explain_says_that_it_needs_the_default_method(trained, scenes):
    model, image = trained("combined", "classic"), scenes(1)[0].read()
    with pytest.raises(hf.InputError, match="default method"):
        model.explain(image, model.predict(image)[0])


@pytest.mark.parametrize("size", [(1, 1), (3, 200), (64, 64)])
def test_blank_and_tiny_images_hold_nothing(trained, size):
    image = np.full((*size, 3), 110, np.uint8)
    assert [len(trained(method, "classic").predict(image, scale=1)) for method in METHODS] == [
        0
    ] * 4


def test_a_file_whose_votes_leave_the_space_is_refused(trained, tmp_path):
    trained("independent", "classic").save(tmp_path / "good")
    model = hf.load(tmp_path / "good").model
    model.proposer.first.codebook.votes[0].planes[0] = 999
    file.write(tmp_path / "bad", model)
    with pytest.raises(hf.InputError, match="do not fit their leaves"):
        hf.load(tmp_path / "bad")


def test_classic_features_need_no_network_library(scene_files, tmp_path):
    labels, model = scene_files(tmp_path / "train.json", 3), tmp_path / "m.safetensors"
    image, picture = tmp_path / "images" / "scene0_000.png", tmp_path / "votes.png"
    options = "--features classic --method combined --effort fast --object-size 20 50 --window 3"
    commands = [
        ["train", str(labels), "-o", str(model), *options.split(), "--axis-aligned"],
        ["predict", str(model), str(image)],
        ["votes", str(model), str(image), "-o", str(picture), "--class", "disc"],
    ]
    script = (
        "import sys; from houghforest.cli import main\n"
        "sys.modules.update(onnxruntime=None, onnx=None, huggingface_hub=None)\n"
        f"sys.exit(any(map(main, {commands})))"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    assert hf.load(model).describe()["grouping"] == {"window": 3, "depth": 6, "oblique": False}
    assert picture.read_bytes().startswith(b"\x89PNG")


def only_in_depth(dataset):
    """The objects stand out from the ground in depth, with holes in it, and not in colour."""

    def read(sample, seed):
        random = np.random.default_rng(seed)
        depth = np.where(sample.objects.mask.any(0), 600, 900).astype(np.float32)
        depth[np.kron(random.random((36, 48)) < 0.05, np.ones((4, 4), bool))] = np.nan
        pixels = random.integers(100, 120, (144, 192, 3), np.uint8)
        return Raster(pixels, depth=depth, name=sample.name)

    samples = [replace(x, read=partial(read, x, i)) for i, x in enumerate(dataset)]
    return replace(dataset, samples=samples)


@pytest.mark.parametrize("kind", [("independent", "classic"), ("full", "dinov2")])
def test_depth_alone_shows_objects_and_is_then_required(scenes, tmp_path, kind):
    train, test = (only_in_depth(scenes(n, n, classes=("disc",))) for n in (8, 4))
    models = [hf.Detector(*kind, effort="fast").fit(train) for _ in ("uncached", "cached")]
    assert ap50(models[0], test) > 0.7
    models[1].save(tmp_path / "model")
    raster, loaded = test[0].read(), hf.load(tmp_path / "model")
    from_arrays = loaded.predict(raster.pixels, depth=np.nan_to_num(raster.depth))
    assert np.array_equal(from_arrays.xyxy, models[0].predict(raster).xyxy)
    with pytest.raises(hf.InputError, match="has no depth map"):
        loaded.predict(raster.pixels)
    with pytest.raises(hf.InputError, match="must be aligned"):
        loaded.predict(raster.pixels, depth=raster.depth[::2, ::2])


def test_depth_can_be_left_out_and_may_be_missing_from_some_images(scenes):
    plain = scenes(4)
    mixed = replace(plain, samples=[*only_in_depth(plain[:3]), plain[3]])
    detector = partial(hf.Detector, "independent", "classic", effort="fast")
    with pytest.warns(hf.InputWarning, match="1 of the training images, such as scene0_003"):
        assert detector().fit(mixed).describe()["uses_depth"]
    assert not detector(use_depth=False).fit(mixed).describe()["uses_depth"]
