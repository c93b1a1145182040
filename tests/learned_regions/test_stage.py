from dataclasses import replace

import numpy as np
import pytest

import houghforest as hf
from houghforest.cli.model_summary import print_estimates
from houghforest.data import Crop, boxes
from houghforest.errors import InputWarning
from houghforest.learned_regions import training
from houghforest.learned_regions.cues import CUES, EDGE_CUES, Regions
from houghforest.learned_regions.edges import EdgeBlend
from houghforest.learned_regions.outliner import PromptedOutliner, Sketch
from houghforest.learned_regions.prompter import Prompter
from houghforest.learned_regions.windows import cover, grown
from houghforest.masks.exclusive import NOTHING
from houghforest.networks import sam2
from houghforest.pipeline.efforts import EFFORTS
from houghforest.runtime import Runtime
from houghforest.tiling.views import Picture

SHAPES = {"classes": ("disc", "wedge")}


def quickly(dataset, **limits):
    """The votes of `fast`, which leave the regions much to do."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(EFFORTS, "fast", EFFORTS["fast"]._replace(regions=20))
        for name, value in limits.items():
            patch.setattr(training, name, value)
        return hf.Detector(effort="fast").fit(dataset)


@pytest.fixture(scope="module")
def model(scenes):
    return quickly(scenes(6, **SHAPES))


@pytest.fixture(scope="module")
def unseen(scenes):
    return scenes(4, 1, **SHAPES)


@pytest.fixture(scope="module")
def mosaic(unseen):
    """Wide enough for several windows."""
    blank = np.full((144, 500, 3), 110, np.uint8)
    return np.hstack([part for x in unseen[:2] for part in (x.read().pixels, blank)])


def same(first, second, masks=True):
    assert np.array_equal(first.xyxy, second.xyxy)
    assert np.array_equal(first.confidence, second.confidence)
    assert not masks or np.array_equal(first.mask, second.mask)


def test_regions_improve_the_boxes_and_draw_the_masks(model, unseen):
    plain = hf.Detector.of(replace(model.model, regions=None))
    after, before = (hf.evaluate(x, unseen, masks=True).overall for x in (model, plain))
    assert after["ap"] > before["ap"] + 0.03
    assert after["mask_ap"] > 0.9


def test_the_decision_and_the_outlines_are_reported(model, capsys):
    facts = model.describe()["regions"]
    assert facts["boxes"]
    assert facts["outlines"] == model.describe()["objects"]
    print_estimates(model)
    said = " ".join(capsys.readouterr().out.split())
    assert "Learned regions refine the boxes" in said
    assert f"{facts['outlines']} outlines of your labels" in said


def test_results_depend_on_neither_threshold_masks_threads_nor_saving(model, mosaic, tmp_path):
    every = model.on_threads(1).predict(mosaic, confidence=0, masks=True, scale=1)
    assert every.mask.sum(0).max() == 1
    strong = model.predict(mosaic, confidence=0.4, masks=True, scale=1)
    assert 4 <= len(strong) < len(every)
    same(strong, every[: len(strong)])
    same(every, model.predict(mosaic, confidence=0, scale=1), masks=False)
    model.save(tmp_path / "model")
    same(
        every,
        hf.load(tmp_path / "model", jobs=3).predict(mosaic, confidence=0, masks=True, scale=1),
    )


def test_one_window_is_the_same_on_any_number_of_threads(model, unseen):
    pixels = unseen[0].read().pixels
    same(*(model.on_threads(jobs).predict(pixels, confidence=0, masks=True) for jobs in (1, 3)))


@pytest.mark.parametrize("size", [(144, 192), (1, 1), (3, 400)])
def test_a_blank_image_has_no_objects(model, size):
    assert not len(model.predict(np.full((*size, 3), 110, np.uint8), masks=True))


def test_where_regions_do_not_pay_boxes_are_found_without_them(scenes, unseen, monkeypatch):
    model = quickly(scenes(6, **SHAPES), TRIAL_OBJECTS=0, TRIAL_GAIN=1)
    facts = model.describe()["regions"]
    assert (facts["boxes"], facts["masks"], facts["ap_gain"]) == (False, True, None)
    pixels = unseen[0].read().pixels
    outlined = model.predict(pixels, masks=True)
    monkeypatch.delattr(sam2.Sam, "load")
    model.prepare()
    same(outlined, model.predict(pixels), masks=False)


def test_a_folder_of_weights_without_sam_gives_a_warning(tmp_path):
    with pytest.warns(InputWarning, match="has no weights of facebook/sam2.1-hiera-tiny"):
        assert not training.can_train_regions(Runtime(weights=tmp_path))


def test_outlines_teach_how_far_out_the_edge_lies(model, scenes):
    """This labeller leaves a margin, and so draws a disc as its whole box."""
    pairs = []
    for sample in scenes(14, 2, classes=("disc",)):
        prompter = Prompter(
            sam2.Sam(), Picture.of(sample.read(), model.model.intensity), Runtime(1)
        )
        prompter.windows, xyxy = cover(sample.objects, 1), grown(sample.objects.xyxy, 2)
        (sketches,) = prompter.each(
            lambda x, _, xyxy=xyxy: [Sketch.of(x, b, 0, NOTHING) for b in xyxy], [0]
        )
        for sketch in sketches:
            x0, y0, x1, y1 = sketch.box.astype(int)
            pairs.append((sketch, Crop(x0, y0, np.ones((y1 - y0, x1 - x0), bool))))
    random, (last, drawn) = np.random.default_rng(0), pairs.pop()
    taught = PromptedOutliner.train(pairs, 1, random)
    untaught = PromptedOutliner.train([(sketch, None) for sketch, _ in pairs], 1, random)
    area = drawn.crop((192, 144)).area
    assert taught(last, (192, 144)).area == pytest.approx(area, rel=0.06)
    assert untaught(last, (192, 144)).area < 0.8 * area


@pytest.mark.parametrize("exact", ["regions", "detections"])
def test_edges_follow_whichever_boxes_are_like_the_labels(exact):
    random = np.random.default_rng(0)
    labels = boxes.from_centres(random.uniform(0, 500, (200, 2)), np.full((200, 2), 50))
    rough = labels + random.normal(0, 5, labels.shape)
    own, detected = (grown(labels, -2), rough) if exact == "regions" else (rough, labels)
    cues, one = random.normal(0, 0.1, (200, 4, EDGE_CUES)), np.ones((200, 1))
    regions = Regions(own, detected, np.zeros((200, CUES)), cues, one, one, one[:, 0])
    assert np.abs(EdgeBlend.train(regions, labels, one[:, 0])(regions) - labels).mean() < 0.3
