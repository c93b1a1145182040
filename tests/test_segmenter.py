from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import houghforest as hf
from benchmarks.random_field.strokes import strokes_on
from houghforest.data import VOID, Raster
from houghforest.storage import file

CLASSES = ("ground", "disc", "square", "never drawn")


def with_label_images(dataset):
    def relabelled(sample):
        objects = sample.objects
        classes = np.tensordot(objects.class_id + 1, objects.mask, 1)
        classes[:10] = VOID
        return replace(sample, read_classes=lambda: classes)

    return replace(dataset, samples=list(map(relabelled, dataset)), classes=CLASSES)


@pytest.fixture(scope="module")
def train(scenes):
    return with_label_images(scenes(8))


@pytest.fixture(scope="module")
def test(scenes):
    return with_label_images(scenes(3, seed=1))


@pytest.fixture(scope="module")
def model(train):
    return hf.Segmenter("classic", jobs=1).fit(train)


def test_it_labels_new_scenes(model, test):
    result = hf.evaluate(model, test)
    assert result.pixel_accuracy > 0.97
    assert result.class_accuracy > 0.9
    assert list(result.to_dict()["per_class"]) == list(CLASSES[:3])
    assert min(model.describe()["held_back_accuracy"].values()) > 0.7


def test_evaluation_matches_classes_by_name(model, test):
    def reversed_(sample):
        classes = np.array([3, 2, 1, 0, VOID])[sample.read_classes()]
        return replace(sample, read_classes=lambda: classes)

    turned = replace(test, samples=list(map(reversed_, test)), classes=CLASSES[::-1])
    assert hf.evaluate(model, turned).accuracies == hf.evaluate(model, test).accuracies


def test_the_file_is_the_same_on_two_threads_and_predicts_alike(model, train, test, tmp_path):
    model.save(tmp_path / "one.safetensors")
    hf.Segmenter("classic", jobs=2).fit(train).save(tmp_path / "two.safetensors")
    assert (tmp_path / "one.safetensors").read_bytes() == (
        tmp_path / "two.safetensors"
    ).read_bytes()
    loaded, image = hf.load(tmp_path / "one.safetensors"), test[0].read()
    assert np.array_equal(loaded.predict(image), model.predict(image))


def test_a_file_with_a_stray_leaf_is_refused(model, tmp_path):
    model.save(tmp_path / "model.safetensors")
    saved = file.read(tmp_path / "model.safetensors", type(model.model))
    saved.forest.statistics.leaves[0, 0] = 10**6
    file.write(tmp_path / "model.safetensors", saved)
    with pytest.raises(hf.InputError, match="damaged"):
        hf.load(tmp_path / "model.safetensors")


@pytest.mark.parametrize("shape", [(1, 1), (1, 900), (700, 900)])
@pytest.mark.parametrize("brightest", [0, 255])
@pytest.mark.filterwarnings("ignore::houghforest.InputWarning")
def test_blank_noisy_and_tiny_images_get_a_map_of_their_size(model, shape, brightest):
    image = np.random.default_rng(0).integers(0, brightest + 1, (*shape, 3), np.uint8)
    assert model.predict(Image.fromarray(image)).shape == shape


def test_pixels_without_data_have_no_class(model, test):
    pixels = test[0].read().pixels
    valid = np.indices(pixels.shape[:2])[1] > 50
    assert np.array_equal(model.predict(Raster(pixels, valid)) != VOID, valid)


@pytest.mark.parametrize("variant", [1, 2])
def test_one_image_is_enough_for_any_variant(train, variant):
    model = hf.Segmenter("classic", variant=variant).fit(train[:1])
    assert hf.evaluate(model, train[:1]).pixel_accuracy > 0.9


@pytest.mark.parametrize("features", ["classic", "dinov2"])
def test_a_class_that_shows_only_in_a_fifth_band_is_learned(train, features, tmp_path):
    def in_five_bands(sample):
        bands = np.full((144, 192, 5), 100, np.uint8)
        bands[sample.objects.mask.any(0), 4] = 230
        return replace(
            sample, read=lambda: Raster(bands), read_classes=lambda: bands[..., 4] // 200
        )

    dataset = replace(train, samples=list(map(in_five_bands, train[:3])))
    hf.Segmenter(features).fit(dataset[:2]).save(tmp_path / "model.safetensors")
    assert hf.evaluate(hf.load(tmp_path / "model.safetensors"), dataset[2:]).class_accuracy > 0.9


def test_a_single_class_is_everywhere(train):
    sample = replace(train[0], read_classes=lambda: np.zeros((144, 192), int))
    model = hf.Segmenter("classic").fit(replace(train, samples=[sample], classes=("ground",)))
    assert not model.predict(train[1].read()).any()


def test_strokes_on_a_hundredth_of_the_pixels_are_enough(train, test):
    def stroked(sample):
        strokes = strokes_on(sample.read_classes(), np.random.default_rng(0))
        assert (strokes != VOID).mean() <= 0.01
        return replace(sample, read_classes=lambda: strokes)

    model = hf.Segmenter("classic").fit(replace(train, samples=list(map(stroked, train[:4]))))
    assert hf.evaluate(model, test).mean_iou > 0.75


@pytest.fixture(scope="module")
def mosaic(scenes):
    return with_label_images(scenes(1, seed=2, size=(1000, 200), objects=(24, 24)))


def test_a_mosaic_is_labelled_in_tiles_and_an_enlarged_photograph_whole(model, mosaic, test):
    assert hf.evaluate(model, mosaic).mean_iou > max(
        0.85, hf.evaluate(model, mosaic, scale="image").mean_iou
    )
    enlarged = Image.fromarray(test[0].read().pixels).resize((768, 576))
    assert np.array_equal(model.predict(enlarged), model.predict(enlarged, scale="image"))


def test_one_labelled_mosaic_is_learned_in_tiles(mosaic, test):
    model = hf.Segmenter("classic", mirror=False).fit(mosaic)
    facts = model.describe()
    assert (facts["tiled"], facts["mirrored"]) == (True, False)
    assert min(facts["held_back_accuracy"].values()) > 0.7
    assert hf.evaluate(model, test).mean_iou > 0.85


def test_classes_named_by_side_are_not_mirrored(model, train):
    sided = replace(train[:1], classes=("ground", "left disc", "right disc"))
    assert model.describe()["mirrored"]
    assert not hf.Segmenter("classic").fit(sided).describe()["mirrored"]


def test_mistakes_are_named(scenes, train, model):
    with pytest.raises(hf.InputError, match="no label images"):
        hf.Segmenter("classic").fit(scenes(2))
    with pytest.raises(hf.InputError, match="no label images"):
        hf.evaluate(model, scenes(2))
    with pytest.raises(hf.InputError, match="variant is 4"):
        hf.Segmenter(variant=4)
    with pytest.raises(hf.InputError, match="not trained"):
        hf.Segmenter().predict(np.zeros((9, 9)))
    with pytest.raises(hf.InputError, match="the scale is 0"):
        model.predict(np.zeros((9, 9)), scale=0)
    void = replace(train[0], read_classes=lambda: np.full((144, 192), VOID))
    with pytest.raises(hf.InputError, match="mostly labelled"):
        hf.Segmenter("classic").fit(replace(train, samples=[void]))
