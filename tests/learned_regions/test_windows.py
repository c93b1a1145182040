import numpy as np
import pytest

from houghforest.data import Detections, boxes
from houghforest.learned_regions.cues import _shares_within
from houghforest.learned_regions.evidence import POINTS, RIM
from houghforest.learned_regions.prompter import _as_rgb, bounds, without_crumbs
from houghforest.learned_regions.proposals import MOST_PROMPTS
from houghforest.learned_regions.windows import LARGEST_SIDE, SIDE, SMALL, assign, cover, sizes
from houghforest.masks.lattice import Lattice


def found_at(xyxy, size, confidence=0.9):
    xyxy = boxes.clip(boxes.as_boxes(xyxy), size)
    return Detections(xyxy, np.zeros(len(xyxy), int), np.full(len(xyxy), confidence), ("a",), size)


@pytest.mark.parametrize("size", [(640, 480), (9000, 7000), (20_000, 300), (40, 30)])
def test_objects_of_every_size_get_a_window_that_suits_them(size):
    random = np.random.default_rng(0)
    sides = np.exp(random.uniform(np.log(8), np.log(max(size)), (80, 1))).repeat(2, 1)
    found = found_at(boxes.from_centres(random.random((80, 2)) * size, sides), size)
    windows = cover(found, 0.8)
    owners = assign(found, windows)
    assert (owners >= 0).all()
    assert max(window.cost for window in windows) <= (LARGEST_SIDE / SIDE) ** 2 + 1e-6
    seen = sizes(found.xyxy) * [windows[i].zoom for i in owners]
    assert np.quantile(seen, 0.25) > 0.7 * SMALL


def test_large_objects_share_one_window_and_a_faint_speck_gets_none_of_its_own():
    found = found_at([[50, 50, 200, 400], [400, 60, 560, 420], [300, 200, 316, 216]], (640, 480))
    assert len(cover(found, 0.8)) == 2
    found.confidence[2] = 0.1
    assert len(cover(found, 0.8)) == 1
    assert cover(found[:0], 0.8) == []


def test_a_crowd_is_shared_among_windows_so_that_every_object_is_a_prompt():
    centres = np.indices((30, 30)).reshape(2, -1).T * 4.0 + 4
    found = found_at(boxes.from_centres(centres, np.full(2, 4)), (128, 128))
    served = np.bincount(assign(found, cover(found, 0.8)))
    assert served.sum() == len(found)
    assert served.max() < MOST_PROMPTS / 2


def test_an_object_in_a_mosaic_is_seen_as_large_as_in_training():
    (window,) = cover(found_at([5000, 5000, 5200, 5200], (20_000, 20_000)), 0.8)
    assert window.zoom == 0.8
    assert window.cost < 0.5


def test_bounds_lie_between_cells_and_leave_out_crumbs():
    x, y = Lattice(np.array([100.0, 0, 180, 80]), (20, 20)).centres()
    logits = np.minimum(21 - np.abs(x - 140), 13 - np.abs(y[:, None] - 30))
    logits[18, 1] = 5
    lattice = Lattice(np.array([100.0, 0, 180, 80]), (20, 20))
    box, none = bounds(without_crumbs(logits), lattice, (0, 99))
    assert box == pytest.approx([119, 17, 161, 43])
    assert np.isnan(none).all()


def test_shares_within_count_the_masks_and_not_the_boxes():
    points = np.zeros((3, POINTS, POINTS), bool)
    points[:, RIM:-RIM, RIM:-RIM] = True
    points[0, POINTS // 2 :] = False
    xyxy = boxes.as_boxes([[0, 0, 40, 40], [0, 10, 20, 30], [50, 0, 60, 10]])
    expected = [[1, 0.25, 0], [0.5, 1, 0], [0, 0, 1]]
    assert _shares_within(xyxy, points) == pytest.approx(np.array(expected))


@pytest.mark.parametrize(
    ("bands", "rgb"), [([9], [9, 9, 9]), ([1, 2], [1, 2, 2]), ([10, 2, 3, 250], [130, 2, 3])]
)
def test_every_band_is_shown(bands, rgb):
    assert _as_rgb(np.array([[bands]], np.uint8)).tolist() == [[rgb]]
