import numpy as np
import pytest

from houghforest.features import tokens
from houghforest.features.projection import Projection
from houghforest.networks.dinov2 import PATCH, Backbone
from houghforest.runtime import Runtime
from houghforest.tiling.views import View, cell_centres


@pytest.mark.parametrize("cell", tokens.CELLS)
def test_a_cell_gets_the_features_at_its_centre(cell, monkeypatch):
    def places(pixels, *_):
        rows, columns = (-(-side // PATCH) for side in pixels.shape[:2])
        return cell_centres((columns, rows)).reshape(rows, columns, 2) * PATCH

    monkeypatch.setattr(tokens, "tokens_of", places)
    features = tokens.TokenFeatures(
        Backbone(), Projection(np.eye(2, dtype="f4"), np.zeros(2, "f4")), None
    )
    view = View(np.zeros((9 * cell, 13 * cell, 3), np.uint8), np.ones((9, 13), bool))
    grid, centres = features.extract(view, Runtime()), cell_centres((13, 9)).reshape(9, 13, 2)
    assert grid.features[1:-1, 1:-1] == pytest.approx(centres[1:-1, 1:-1] * cell, abs=1e-3)


def test_pixels_of_any_size_are_covered_by_tokens():
    assert tokens.tokens_of(np.zeros((15, 42, 3), np.uint8), Backbone(), Runtime()).shape[:2] == (
        2,
        3,
    )
