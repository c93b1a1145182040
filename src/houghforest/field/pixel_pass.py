"""From the regions' classes to the pixels'.

Regions follow contours. Thin things have no region of their own, and a labeller's brush rounds
contours off and goes a little beyond an object.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np
import scipy

from houghforest.data import VOID
from houghforest.data.arrays import Floats, Ints, expect
from houghforest.field.context import MOST_ROWS, member, train_classifier
from houghforest.field.region_forest import RegionForest
from houghforest.field.sampler import RESTARTS
from houghforest.field.samples import LabelledView, thinned
from houghforest.field.solution import Solution
from houghforest.field.training import Blind
from houghforest.heads.classifier import Classifier
from houghforest.metrics.pixels import PixelScores
from houghforest.regions.features import RegionGrid, spread
from houghforest.runtime import Workers
from houghforest.stages import Widths
from houghforest.storage.schema import stored
from houghforest.tiling.views import Grid, resized_labels

BLURS, TRUSTS, RARITIES = (0.0, 1.0, 3.0, 6.0, 10.0), (0.5, 0.0, 0.75, 0.9), (0.0, 0.15, 0.3, 0.5)
"""What is tried for the blur, for the tokens' say, and for the power of a class's rarity."""
DOUBT = 0.05
"""What a pixel of blur must gain on one image, so that a few images choose no wide one."""

FIELD_SHARE = 0.3
"""The rest of a region's say is its belief, which also has the runners-up."""
TOKEN_BALANCE = 0.5
HELD_BACK, PIXELS = 90, 1500
"""The most views that are held back, and the pixels that are drawn from each."""


@stored("blur classifier trust shifts", "pixel pass")
@dataclass(frozen=True, eq=False)
class PixelPass:
    """Mixes the log odds of the field's blurred classes with those of the tokens at each pixel.

    Attributes:
        classifier: Of single tokens, if there is a backbone.
        trust: Its share of the mixture.
        shifts: For each class.
    """

    blur: float
    classifier: Classifier | None
    trust: float
    shifts: Floats

    @classmethod
    def train(
        cls,
        views: Mapping[int, LabelledView],
        truths: Sequence[Ints],
        blind: Blind,
        names: tuple[str, ...],
        workers: Workers,
        random: np.random.Generator,
    ) -> tuple["PixelPass", PixelScores]:
        """The choice that is most accurate out of fold, and its scores there."""
        count = len(names)
        areas = 1 + sum(np.bincount(truths[i][truths[i] != VOID], None, count) for i in views)
        classifier = _token_classifier(views, truths, areas**-TOKEN_BALANCE, workers, random)

        def drawn(view: int) -> tuple[Ints, Floats, Floats, Floats]:
            (grid, _, fold), truth = views[view], truths[view].ravel()
            labelled = np.flatnonzero(truth != VOID)
            some = np.sort(np.random.default_rng(view).choice(labelled, PIXELS))
            classes, says = _says(blind[fold], grid, restarts=1)
            tokens = _of_tokens(classifier and member(classifier, fold), grid, count)
            fields = np.full((PIXELS, len(BLURS), count), -np.inf, np.float32)
            for number, blur in enumerate(BLURS):
                planes = _blurred(says, grid, blur).reshape(truth.size, -1)
                fields[:, number, classes] = planes[some]
            rows, columns = np.divmod(some, grid.size[0])
            place = (np.c_[rows, columns] + 0.5) * tokens.shape[:2] / grid.size[::-1] - 0.5
            return truth[some], np.full(PIXELS, len(labelled)), fields, _at(tokens, place)

        hidden = spread([view for view in views if views[view].fold in blind], HELD_BACK)
        if not (seen := workers.map(drawn, hidden, "Checking")):
            plain = cls(BLURS[0], classifier, TRUSTS[0] if classifier else 0, np.zeros(count))
            return plain, PixelScores.of(names, [])
        truth, weights, fields, tokens = map(np.concatenate, zip(*seen, strict=True))

        def attempt(blur: float, trust: float, rarity: float) -> tuple[PixelPass, PixelScores]:
            own = cls(blur, classifier, trust, -rarity * np.log(areas))
            found = own._mixed(fields[:, BLURS.index(blur)], tokens, slice(None)).argmax(1)
            table = np.bincount(truth * np.int64(count + 1) + found, weights, count * (count + 1))
            return own, PixelScores(names, table.reshape(count, -1))

        def merit(tried: tuple[PixelPass, PixelScores]) -> float:
            own, scores = tried
            doubt = DOUBT * own.blur / len(hidden)
            return scores.class_accuracy + (scores.pixel_accuracy + scores.mean_iou) / 2 - doubt

        choices = product(BLURS, TRUSTS if classifier else [0.0], RARITIES)
        return max((attempt(*choice) for choice in choices), key=merit)

    def paint(self, forest: RegionForest, grid: Grid, restarts: int = RESTARTS) -> Ints:
        """The class of each pixel of a view."""
        assert isinstance(grid, RegionGrid)
        classes, says = _says(forest, grid, restarts)
        tokens = _of_tokens(self.classifier, grid, len(self.shifts))[..., classes]
        enlarged = np.atleast_3d(cv2.resize(tokens, grid.size))
        return classes[self._mixed(_blurred(says, grid, self.blur), enlarged, classes).argmax(2)]

    def check(self, widths: Widths, class_count: int) -> None:
        expect(self.shifts, np.float64, class_count)
        if self.classifier:
            self.classifier.check(widths.tokens, class_count)
        if not (0 <= self.blur <= 100 and 0 <= self.trust < 1):
            raise ValueError("the settings of the pixel pass are out of range")

    def _mixed(self, field: Floats, tokens: Floats, classes: Ints | slice) -> Floats:
        return (1 - self.trust) * field + self.trust * tokens + np.float32(self.shifts[classes])


def _says(forest: RegionForest, grid: RegionGrid, restarts: int) -> tuple[Ints, Floats]:
    """The classes that the view may hold, and what each region says for them."""
    _, evidence, labelling = Solution.find(forest, grid, restarts)
    chosen = np.eye(len(evidence.classes), dtype=np.float32)[labelling.classes]
    return evidence.classes, FIELD_SHARE * chosen + (1 - FIELD_SHARE) * evidence.unary[0]


def _blurred(says: Floats, grid: RegionGrid, blur: float) -> Floats:
    """Its logarithm at each pixel. A wide blur is made at a third of the size."""
    step = 3 if blur >= 3 else 1
    size = [-(-side // step) for side in grid.size]
    planes = says.take(resized_labels(grid.hierarchy.finest, size), 0)
    planes = cv2.GaussianBlur(planes, (0, 0), blur / step) if blur else planes
    return np.atleast_3d(cv2.resize(np.log(planes + np.float32(1e-3)), grid.size))


def _of_tokens(classifier: Classifier | None, grid: RegionGrid, count: int) -> Floats:
    """Each token's log probabilities, `(rows, columns, classes)`."""
    if classifier is None or grid.tokens is None:
        return np.zeros((1, 1, count), np.float32)
    chances = classifier(np.concatenate(grid.tokens, dtype=np.float32))
    return np.log(chances + np.float32(1e-4)).reshape(*grid.tokens.shape[:2], count)


def _at(planes: Floats, places: Floats) -> Floats:
    """`(rows, columns, planes)` between its cells, at `(n, 2)` rows and columns."""
    each = (
        scipy.ndimage.map_coordinates(plane, places.T, order=1, mode="nearest")
        for plane in planes.transpose(2, 0, 1)
    )
    return np.column_stack(list(each))


def _token_classifier(
    views: Mapping[int, LabelledView],
    truths: Sequence[Ints],
    worth: Floats,
    workers: Workers,
    random: np.random.Generator,
) -> Classifier | None:
    """Each token learns the shares of the labelled pixels under it, each at its class's `worth`."""
    grids = [
        (grid.tokens, truths[number][:, ::way], view.fold)
        for number, view in views.items()
        for grid, way in ((view.grid, 1), (view.grid.mirrored, -1))
        if grid and grid.tokens is not None
    ]
    drawn = []
    for tokens, truth, fold in grids:
        rows, columns, width = tokens.shape
        under = resized_labels(np.arange(rows * columns).reshape(rows, -1), truth.shape[::-1])
        cells = (under * np.int32(len(worth)) + truth)[truth != VOID]
        shares = (
            np.bincount(cells, None, rows * columns * len(worth)).reshape(-1, len(worth)) * worth
        )
        (kept,) = np.nonzero(shares.any(1))
        weights = thinned(shares[kept].sum(1), 2 * MOST_ROWS // len(grids), random)
        kept, weights = kept[weights > 0], weights[weights > 0]
        targets = (shares[kept] / shares[kept].sum(1, keepdims=True)).astype(np.float32)
        own = tokens.reshape(-1, width)[kept].astype(np.float32)
        drawn.append((own, targets, weights, np.full(len(kept), fold)))
    if not drawn:
        return None
    table, targets, weights, folds = map(np.concatenate, zip(*drawn, strict=True))
    return train_classifier(table, targets, weights, folds, workers, random)
