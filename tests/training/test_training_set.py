from dataclasses import replace

import cv2
import numpy as np
import pytest

from houghforest.data import Dataset, Raster, boxes
from houghforest.errors import InputError, InputWarning
from houghforest.runtime import Workers
from houghforest.tiling.scale import Resolution
from houghforest.training.folds import FOLDS, NO_FOLD, deal
from houghforest.training.images import TrainingImages, require_objects
from houghforest.training.symmetry import THUMBNAIL, learn_symmetry, lie_one_way
from houghforest.training.views import Budget, plan_views

BUDGET = Budget(100_000, 1.0, (2000, 2000))


def prepared(dataset, budget=BUDGET):
    random = np.random.default_rng(0)
    images = TrainingImages.read(dataset, None, Workers(2), random)
    scale = Resolution(200, 2.2, 8.5).scale(images.objects, 14)
    training = plan_views(images, scale, budget, None, random)
    return training, training.views(Workers(2))


def object_folds(samples):
    labels = [sample.objects for sample in samples]
    folds = deal(labels, [sample.group for sample in samples])
    return [x.at(boxes.centres(own.xyxy)).tolist() for x, own in zip(folds, labels, strict=True)]


def test_new_labels_keep_the_views_and_reach_the_collages(scenes):
    training, _ = prepared(dataset := scenes(4))
    first = replace(dataset[0], objects=dataset[0].objects[1:], crowd=dataset[0].crowd[1:])
    edited = training.relabelled([first, *dataset[1:]])
    assert edited.extra is training.extra and edited.grids is training.grids
    copies = sum((labels.source == 0).sum() for labels in training.labels)
    before, after = (sum(len(labels.xyxy) for labels in x.labels) for x in (training, edited))
    assert before - after == copies > 1


def test_an_unreadable_image_is_left_out_with_a_warning(scenes):
    def broken():
        raise InputError("b.jpg: is cut short")

    dataset = scenes(3)
    samples = [dataset[0], replace(dataset[1], read=broken), dataset[2]]
    with pytest.warns(InputWarning, match="b.jpg: is cut short; it is left out"):
        training, _ = prepared(replace(dataset, samples=samples))
    assert list(training.images.dataset) == samples[::2]
    with pytest.raises(InputError, match="cut short"):
        prepared(replace(dataset, samples=samples[1:2]))


def test_labels_lie_on_their_objects_in_tiles_and_turned_collages(scenes):
    training, views = prepared(scenes(10, classes=("square",)))
    assert training.symmetry == (True, True)
    assert len(views) > len(training.tiles)
    for view, labels in zip(views, training.labels, strict=True):
        blue = view.pixels[..., 2] - view.pixels[..., 0].astype(int) > 80
        for x0, y0, x1, y1 in (labels.xyxy * 14).round().astype(int):
            assert blue[y0:y1, x0:x1].mean() > 0.85
            blue[max(y0 - 2, 0) : y1 + 2, max(x0 - 2, 0) : x1 + 2] = False
        for x0, y0, x1, y1 in (labels.ignore * 14).round().astype(int):
            blue[max(y0 - 2, 0) : y1 + 2, max(x0 - 2, 0) : x1 + 2] = False
        assert blue[7::14, 7::14][view.valid].mean() < 0.01


def test_crowds_are_neither_objects_nor_background(scenes):
    dataset = scenes(3)
    crowded = replace(dataset[0], crowd=np.ones(len(dataset[0].objects), bool))
    training, _ = prepared(Dataset([crowded, *dataset[1:]], dataset.classes))
    labels = training.labels[0]
    assert (len(labels.xyxy), len(labels.ignore)) == (0, len(crowded.objects))


def test_cells_are_capped_by_sampling_tiles(scenes):
    training, _ = prepared(scenes(40), BUDGET._replace(most_cells=2000))
    assert 1500 < sum(np.prod(tile.size) for _, tile in training.tiles) < 2300


def test_five_bands_reach_every_view(scenes):
    dataset = scenes(3)
    rasters = [Raster(s.read().pixels[..., [0, 1, 2, 1, 0]]) for s in dataset]
    samples = [replace(s, read=lambda r=r: r) for s, r in zip(dataset, rasters, strict=True)]
    _, views = prepared(Dataset(samples, dataset.classes))
    assert {view.pixels.shape[2] for view in views} == {5}


def test_no_boxes_is_an_error_that_names_the_data(scenes):
    with pytest.raises(InputError, match="the scenes: has no boxes"):
        require_objects(scenes(2, objects=(0, 0)))


def test_a_group_shares_a_fold_and_all_folds_are_used(scenes):
    samples = [replace(sample, group=f"g{i // 2}") for i, sample in enumerate(scenes(12))]
    folds = object_folds(samples)
    assert all(len({*folds[i], *folds[i + 1]}) == 1 for i in range(0, 12, 2))
    assert {own[0] for own in folds} == set(range(FOLDS))


def test_one_image_is_folded_in_blocks_and_a_lone_object_not_at_all(scenes):
    (folds,) = object_folds(scenes(1, size=(400, 100), objects=(6, 6), classes=("disc",)).samples)
    assert sorted(folds) == [0, 0, 1, 1, 2, 2]
    assert object_folds(scenes(1, objects=(1, 1), classes=("disc",)).samples) == [[NO_FOLD]]


def letters(text, names, turned=False):
    """Noisy pictures of a "b", its mirror image "d", and an "o"."""
    random, pictures = np.random.default_rng(0), []
    for letter in text * 20:
        picture = np.zeros((THUMBNAIL, THUMBNAIL), np.uint8)
        cv2.circle(picture, (16, 20), 6, 255, 2)
        if letter != "o":
            cv2.line(picture, (10, 3), (10, 26), 255, 2)
        picture = picture[:, ::-1] if letter == "d" else picture
        pictures.append(random.normal(np.rot90(picture, turned * random.integers(4)), 20))
    return np.array(pictures), np.arange(40) % len(names), np.arange(40), names


@pytest.mark.parametrize(
    ("data", "choice", "expected"),
    [
        (letters("bo", ["b", "o"]), None, (True, False)),
        (letters("bo", ["b", "o"], turned=True), None, (True, True)),
        (letters("bo", ["b", "o"], turned=True), False, (False, False)),
        (letters("bd", ["b", "d"]), None, (False, False)),
        (letters("bd", ["b", "d"]), True, (True, False)),
        (letters("bb", ["Left eye", "right eye"]), None, (False, False)),
        (letters("bb", ["shoe_L", "shoe_R"]), None, (False, False)),
        (letters("bb", ["leftovers", "plate"]), None, (True, False)),
    ],
)
def test_mirrors_and_turns_are_used_only_where_they_are_harmless(data, choice, expected):
    assert learn_symmetry(*data, choice) == expected


@pytest.mark.parametrize(
    ("data", "choice", "expected"),
    [
        (letters("bb", ["b"]), None, (False, False)),
        (letters("bb", ["b"]), True, (True, False)),
        (letters("bd", ["letter"]), None, (True, False)),
        ((*(x[:6] for x in letters("bb", ["b"])[:3]), ["too few to tell"]), None, (True, False)),
        (letters("bb", ["b"], turned=True), None, (True, True)),
    ],
)
def test_upright_objects_that_all_face_one_way_can_keep_facing_it(data, choice, expected):
    assert learn_symmetry(*data, choice, keep_facing=True) == expected


def test_boxes_that_lie_one_way_are_not_turned(scenes):
    squares = [sample.objects for sample in scenes(4)]
    assert not lie_one_way(squares)
    assert lie_one_way([replace(x, xyxy=x.xyxy * [1, 0.6, 1, 0.6]) for x in squares])
