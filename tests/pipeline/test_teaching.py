"""Learning from images that a teacher has labelled."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import houghforest as hf
from houghforest.data import Detections
from houghforest.pipeline import methods, teaching
from houghforest.pipeline.fit import fit
from houghforest.runtime import Runtime
from houghforest.settings import Settings


@pytest.fixture(autouse=True)
def few_steps(monkeypatch):
    monkeypatch.setattr(methods, "TAUGHT", methods.TAUGHT._replace(steps=(200, 200)))


def pixels_of(dataset):
    return [sample.read().pixels for sample in dataset]


@pytest.fixture(scope="module")
def teacher(scenes):
    return hf.Detector(effort="fast").fit(scenes(8))


@pytest.fixture
def labelled(teacher):
    def by_teacher(dataset, unlabelled, **changes):
        model = replace(teacher.model, **changes)
        taught = teaching.with_model_labels(dataset, unlabelled, model, Settings(), Runtime(1))
        return [sample for sample in taught if sample.model_labelled]

    return by_teacher


def test_a_pupil_learns_from_the_teacher_and_is_judged_on_the_users_labels(
    scenes, teacher, tmp_path
):
    own, others = scenes(3), scenes(8, seed=2)
    pupil = hf.Detector(effort="fast").fit(own, unlabelled=pixels_of(others), teacher=teacher)
    pupil.save(tmp_path / "pupil.safetensors")
    pupil = hf.load(tmp_path / "pupil.safetensors")
    facts = pupil.describe()
    assert (facts["images"], facts["objects"]) == (3, sum(len(x.objects) for x in own))
    assert facts["model_labelled"]["images"] == 8
    assert "resnet" in facts["backbone"] and "dinov2" in teacher.describe()["backbone"]
    true_count = sum(len(sample.objects) for sample in others)
    assert facts["model_labelled"]["objects"] == pytest.approx(true_count, abs=2)
    assert hf.evaluate(pupil, scenes(4, seed=1)).ap50 > 0.95
    with pytest.warns(hf.InputWarning, match="2 of the images.*were model-labelled"):
        hf.evaluate(pupil, others[:2])
    image = pixels_of(scenes(1, seed=1))[0]
    assert not pupil.predict(image).unfamiliar and pupil.predict(0 * image + 250).unfamiliar
    assert not len(pupil.predict(image[:5, :5], scale=1))
    assert pupil.predict(image, masks=True).mask.any((1, 2)).all()
    sources = pupil.explain(image, pupil.predict(image)[0]).sources
    assert sources and {source.image for source in sources} <= {sample.name for sample in own}


def test_wrong_model_labels_are_no_suspects_and_count_in_no_estimate(scenes):
    own = scenes(5)
    missed = [
        replace(x, objects=x.objects[:0], crowd=x.crowd[:0], model_labelled=True)
        for x in scenes(2, seed=2)
    ]
    dataset = replace(own, samples=[*own, *missed])
    summary = fit(dataset, Settings(effort="fast"), Runtime(1)).summary
    assert {suspect.image for suspect in summary.suspects} <= {sample.name for sample in own}
    assert min(estimate.ap50 for estimate in summary.estimates.values()) > 0.85


def test_doubtful_detections_are_neither_object_nor_background():
    xyxy = np.array([[0, 0, 10, 10], [1, 0, 11, 10], [20, 0, 30, 10], [40, 0, 50, 10]], float)
    confidence = np.array([0.9, 0.3, 0.3, 0.05])
    found = Detections(xyxy, np.zeros(4, int), confidence, ("a",), (60, 10))
    objects, ignore = teaching.model_labels(found, np.array([0.5]))
    assert (objects.xyxy.tolist(), ignore.tolist()) == ([[0, 0, 10, 10]], [[20, 0, 30, 10]])


def test_no_image_is_used_twice_and_none_of_a_test_split(scenes, labelled, tmp_path):
    own, test, new = scenes(2), scenes(1, seed=1), scenes(2, seed=2)
    for i, pixels in enumerate(pixels_of([*own, *test, *new, new[0]])):
        Image.fromarray(pixels).save(tmp_path / f"{i}.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "0.png").read_bytes()[:99])
    dataset = replace(own, samples=[*own, replace(test[0], split="test")])
    with pytest.warns(hf.InputWarning, match=r"cut\.png.*left out"):
        taught = labelled(dataset, tmp_path)
    assert sorted(x.tobytes() for x in pixels_of(taught)) == sorted(
        x.tobytes() for x in pixels_of(new)
    )
    with pytest.warns(hf.InputWarning, match="also among the labelled"):
        assert not labelled(own, pixels_of(own))


def test_the_images_are_capped_and_so_is_a_mosaic(scenes, teacher, labelled, monkeypatch):
    monkeypatch.setattr(teaching, "MOST_IMAGES", 3)
    images = pixels_of(scenes(5, seed=2))
    assert len(labelled(scenes(2), images)) == 3
    (part,) = labelled(scenes(2), [np.tile(images[0], (10, 8, 1))], familiarity=None)
    tiling = teacher.model.tiling
    assert part.read().size == part.objects.size and len(part.objects) > 30
    assert max(part.objects.size) == np.ceil(2 * tiling.tile * tiling.step) < 1440


def test_unfamiliar_images_are_left_out(scenes, labelled):
    images = [*pixels_of(scenes(1, seed=2)), np.full((144, 192, 3), 250, np.uint8)]
    with pytest.warns(hf.InputWarning, match="1 of 2 unlabelled images are unlike"):
        assert len(labelled(scenes(2), images)) == 1


def test_mistakes_are_named_before_any_training(scenes, teacher, tmp_path):
    train, image = hf.Detector(effort="fast").fit, pixels_of(scenes(1, seed=2))[0]
    for given, message in [
        ({"unlabelled": tmp_path}, "no images were found"),
        ({"unlabelled": tmp_path / "absent"}, "absent"),
        ({"unlabelled": image}, "not one array"),
        ({"teacher": teacher}, "needs unlabelled"),
        ({"unlabelled": [image], "teacher": teacher}, "has not learned wedge"),
    ]:
        with pytest.raises(hf.InputError, match=message):
            train(scenes(2, classes=("disc", "wedge")), **given)
