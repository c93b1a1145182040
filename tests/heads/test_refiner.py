from dataclasses import replace

import numpy as np
import pytest
from scipy.special import huber

from houghforest.data import boxes
from houghforest.heads import edge_network as network
from houghforest.heads.jitter import jitter
from houghforest.heads.refiner import EDGE_FEATURES, INWARD, NEAR_ENOUGH, SHARPNESS, Refiner
from houghforest.heads.strips import ACROSS, ALONG, CHANNELS
from houghforest.tiling.views import Grid
from houghforest.training.labels import Example, ViewLabels


def naive_logits(layers, strips, sides):
    def convolve(values, weights, taps):
        padded = np.pad(values, [(0, 0), (0, 0), (taps // 2, taps // 2), (0, 0)])
        own = np.split(weights, taps, axis=1)
        return sum(padded[:, :, tap : tap + ACROSS] @ own[tap] for tap in range(taps))

    points = np.maximum(strips @ layers[0], 0)
    sizes, places = (np.log(sides)[:, :, None] - 1) / 2, network.PLACES
    context = 1, places, 2 * np.abs(places) - 1, sizes[:, [0, 1, 0, 1]], sizes[:, [1, 0, 1, 0]]
    context = np.stack(np.broadcast_arrays(*context), axis=-1)
    pooled = np.concatenate([points.mean(3), points.max(3), context], axis=-1)
    hidden = np.maximum(convolve(pooled, layers[1], network.FIRST_TAPS), 0)
    return convolve(hidden, layers[2], network.SECOND_TAPS).reshape(-1, ACROSS)


def test_the_edge_network_and_its_gradients_equal_their_definition():
    random = np.random.default_rng(0)
    edges, sides = network.EdgeNetwork.untrained(random), random.uniform(1, 9, (3, 2))
    strips = random.standard_normal((3, 4, ACROSS, ALONG, network.INPUTS), np.float32)
    activations, logits = edges(strips, sides), naive_logits(edges.layers, strips, sides)
    assert activations.chances == pytest.approx(network.softmax(logits), abs=1e-5)

    slope = random.standard_normal(logits.shape, np.float32)
    layers, at_strips = edges.gradients(activations, slope)
    for index, gradient in enumerate([*layers, at_strips]):
        values = [x.astype(float) for x in (*edges.layers, strips)]
        nudge, before = random.normal(size=gradient.shape), naive_logits(values, values[3], sides)
        values[index][..., : CHANNELS if index == 3 else None] += 1e-7 * nudge
        change = np.vdot(naive_logits(values, values[3], sides) - before, slope) / 1e-7
        assert np.vdot(gradient, nudge) == pytest.approx(change, rel=1e-3)


def rectangle(random, in_pixels):
    """One object that shows either in the pixels alone or in the features alone."""
    box = boxes.from_centres(random.uniform(6, 10, (1, 2)), random.uniform(4, 7, (1, 2)))
    x0, y0, x1, y1 = (box[0] * 4).round().astype(int)
    figure = np.zeros((64, 64, 1), np.float32)
    figure[y0:y1, x0:x1] = 1
    features = figure.reshape(16, 4, 16, 4, 1).mean((1, 3)).repeat(6, 2) * 4 * (not in_pixels)
    pixels = (60 + 90 * figure * in_pixels + random.normal(0, 8, figure.shape)).astype(np.uint8)
    zero, grid = np.zeros(1, int), Grid(features, pixels, np.ones((16, 16), bool))
    return Example(
        grid,
        ViewLabels(
            box,
            zero,
            random.integers(10**6, size=1),
            boxes.as_boxes(),
            np.full((16, 16), random.integers(3)),
        ),
    )


def test_the_gradient_of_a_whole_refiner_is_that_of_its_loss():
    random = np.random.default_rng(0)
    grid, labels = rectangle(random, False)
    grid = replace(grid, features=random.standard_normal(grid.features.shape, np.float32))
    start = 0.3 * random.standard_normal((6, 4 * CHANNELS), np.float32)
    refiner = Refiner(0.5, 1, np.stack([start] * 3), network.EdgeNetwork.untrained(random))
    truth = labels.xyxy.repeat(2, 0)
    tried = jitter(truth, 0.15, random)
    wanted = ((truth - tried) / np.tile(boxes.sides(tried), 2) * INWARD / 0.5).reshape(-1, 1)

    def loss(projection):
        (seen,) = replace(refiner, projections=np.stack([projection] * 3)).on(grid)._look(tried)
        places, chances = network.PLACES, seen.chances.astype(float)
        distance = huber(NEAR_ENOUGH, chances @ places - wanted[:, 0]) / NEAR_ENOUGH
        nearest = (1 - np.abs(places - wanted) / (places[1] - places[0])).clip(0)
        return distance.sum() - SHARPNESS * (nearest * np.log(chances)).sum()

    silence = np.zeros(grid.features.size, np.float32)
    gradient = refiner.gradients([grid], [1], tried, truth, silence)[0]
    nudge = 1e-3 * np.sign(gradient[1])
    change = (loss(start + nudge) - loss(start - nudge)) / 2
    assert np.vdot(gradient[1], nudge) == pytest.approx(change, rel=0.02)
    assert not gradient[[0, 2]].any()


@pytest.mark.parametrize("in_pixels", [True, False])
def test_a_refiner_learns_to_tighten_boxes_that_it_has_not_seen(in_pixels):
    random = np.random.default_rng(0)
    examples = [rectangle(random, in_pixels) for _ in range(30)]
    refiner = Refiner.train(examples[:20], np.ones(1), 0.5, 80, random)
    for grid, labels in examples[20:]:
        tried = jitter(labels.xyxy.repeat(40, 0), 0.18, random)
        before, after = (
            boxes.iou(x, labels.xyxy).mean() for x in (tried, refiner.on(grid).moved(tried))
        )
        assert before < 0.78 < 0.83 < after
    assert refiner.on(grid).edge_features(boxes.as_boxes()).shape == (0, EDGE_FEATURES)


def test_a_refiner_that_saw_one_object_hardly_moves_a_box():
    random = np.random.default_rng(0)
    refiner = Refiner.train([rectangle(random, False)], np.ones(1), 0.5, 30, random)
    grid, labels = rectangle(random, False)
    tried = jitter(labels.xyxy.repeat(20, 0), 0.1, random)
    assert boxes.iou(refiner.on(grid).moved(tried), tried).diagonal().min() > 0.8
