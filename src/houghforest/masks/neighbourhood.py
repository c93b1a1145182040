"""The field around one detection.

Its nodes are small regions, and its labels are the detection, its rivals and the background.
Lengths are in units of the detection's size, the square root of its box's area.
"""

import cv2
import numpy as np

from houghforest.data import Crop, boxes
from houghforest.data.arrays import Bools, Floats, Ints
from houghforest.field.sampler import Field, most_probable
from houghforest.masks.colour import nearby_likeness, snap_to_edges
from houghforest.masks.figure import Cues, FigurePrior, figure_on
from houghforest.masks.lattice import Lattice, TokenView
from houghforest.regions.basins import find_borders, flood, gradient_size, region_sums, to_lab
from houghforest.tiling.views import Picture, resize

MOST_RIVALS = 5
MARGIN = 0.2
LEAST_MARGIN_TOKENS = 0.6
MOST_PIXELS = 14_000
PIXELS_A_TOKEN = 300
"""A box is looked at in no more pixels than these two allow, so its cost follows the backbone's."""
MOST_REGIONS = 600
"""In the box. Basins come out two or three times their least area, so there are fewer."""
LEAST_REGION_AREA = 4
CONTOUR_BLUR = 0.5

COLOUR_REACH = 0.7
COLOUR_SPREAD = 0.42
"""Colours are alike within about this share of the neighbourhood's standard deviation."""
UNSEEN_MASS, UNSEEN_LIKENESS = 0.004, 0.03
"""A label's colours near a region are backed off to this much area, of this likeness."""

CONTESTED = 0.25
"""The sampler runs where a rival has this belief in some region."""
BORDER_WEIGHT = 0.1

SNAP_RADIUS = 0.05
SNAP_SPREAD = 0.6

TIGHTNESS = 0.5
"""0 ignores that an object touches all four sides of its box, and 1 enforces it."""
SPECK = 0.03
"""A separate piece with less than this share of a mask is dropped."""


def reach(xyxy: Floats, cell: Floats, size: tuple[int, int]) -> Ints:
    """The window that each outline lies in and depends on, for tokens of this size."""
    margin = np.maximum(MARGIN * np.sqrt(boxes.areas(xyxy))[..., None], LEAST_MARGIN_TOKENS * cell)
    low = np.floor(xyxy[..., :2] - margin).astype(int).clip(0, np.subtract(size, 1))
    return np.concatenate(
        [low, np.ceil(xyxy[..., 2:] + margin).astype(int).clip(low + 1, size)], -1
    )


def with_rivals(own: int, candidates: Ints, xyxy: Floats, window: Floats) -> Ints:
    """An object, and then the candidates that cover most of its box and its window."""
    others = candidates[candidates != own]
    shared = boxes.intersections(np.stack([xyxy[own], window]), xyxy[others]).sum(0)
    best = np.argsort(-shared, kind="stable")[:MOST_RIVALS]
    return np.append(own, others[best[shared[best] > 0]])


class Neighbourhood:
    """The regions around the first of some objects. The others are its rivals for them.

    Args:
        picture: The image.
        cell: The width and height of a token.
        xyxy: The objects' boxes, none of them empty.
        class_id: Their classes.
        detail: The share of the usual pixels and regions to spend.
    """

    def __init__(
        self, picture: Picture, cell: Floats, xyxy: Floats, class_id: Ints, detail: float = 1
    ) -> None:
        self.xyxy, self.class_id = xyxy, class_id
        area, window = boxes.areas(xyxy[0]), reach(xyxy[0], cell, picture.size)
        budget = detail * min(MOST_PIXELS, PIXELS_A_TOKEN * max(area / cell.prod(), 4))
        zoom = min(1, np.sqrt(budget / area))
        columns, rows = np.maximum(np.rint(boxes.sides(window) * zoom), 1).astype(int).tolist()
        self.lattice = Lattice(window, (columns, rows))
        lab = to_lab(resize(picture.pixels(tuple(window.tolist())), self.lattice.size))

        self._size = np.sqrt(area) * zoom
        self._contours = gradient_size(lab, CONTOUR_BLUR)
        self._regions = flood(
            self._contours, max(int(self._size**2 / (detail * MOST_REGIONS)), LEAST_REGION_AREA)
        )
        self._areas = np.bincount(self._regions.ravel())
        self._lab = lab / np.float32(np.sqrt(lab.reshape(rows * columns, -1).var(0).sum()) + 2)
        self._colours = self._means(self._lab) / COLOUR_SPREAD
        self._places = self._means(np.dstack(np.meshgrid(*self.lattice.centres())))

    def cues(self, prior: FigurePrior, parts: TokenView) -> Cues:
        """All but colour, each `(regions, objects)` or broadcastable to it."""
        in_box = 2 * (self._places[:, None] - boxes.centres(self.xyxy)) / boxes.sides(self.xyxy)
        votes = boxes.iou(parts.votes.reshape(-1, 4), self.xyxy)
        vote = parts.lattice.at(votes.reshape(*parts.votes.shape[:2], -1), self._places)
        return Cues(
            bias=1,
            outside=(np.abs(in_box).max(2) - 1).clip(0, 2),
            figure=self._means(figure_on(self.lattice, parts)) - 0.5,
            shape=prior.shape_at(in_box, self.class_id) - 0.5,
            vote=vote,
            outvoted=vote - vote.max(1, keepdims=True),
            rival=np.arange(len(self.xyxy)) > 0,
        )

    def beliefs(self, prior: FigurePrior, parts: TokenView) -> Floats:
        """Each region's chance of each object and, last, of the background.

        Every pair of regions is linked by nearness and likeness of colour. That field is solved by
        one mean-field step, since further steps drift away from the tokens' verdict.
        """
        cues = self.cues(prior, parts)
        colour = self.colour_odds(_weigh(cues, prior.before_colour))
        return _weigh(cues._replace(colour=colour), prior.with_colour)

    def colour_odds(self, beliefs: Floats) -> Floats:
        """The log odds of each region's colour in each object against the background, nearby."""
        scale = COLOUR_REACH * np.sqrt(boxes.areas(self.xyxy[0]))
        masses = beliefs * (self._areas / self._size**2)[:, None]
        places = (self._places - self.lattice.extent[:2]) / scale
        near, alike = nearby_likeness(
            *(
                np.ascontiguousarray(table.T, np.float32)
                for table in (places, self._colours, masses)
            )
        )
        likelihood = np.log((alike + UNSEEN_MASS * UNSEEN_LIKENESS) / (near + UNSEEN_MASS))
        return likelihood[:, :-1] - likelihood[:, -1:]

    def share_out(self, beliefs: Floats) -> Floats:
        """Each region's chance of the own object, after the sampler has parted touching objects."""
        objects = beliefs[:, :-1]
        if not (objects[:, 1:] > CONTESTED).any():
            return objects[:, 0]
        figure = objects.sum(1)
        pairs, length, _ = find_borders(self._regions, self._contours)
        first, second = pairs.T
        likeness = 1 / (1 + ((self._colours[first] - self._colours[second]) ** 2).sum(1))
        bond = BORDER_WEIGHT * self._size * length * likeness * figure[first] * figure[second]
        unary = np.log(objects + 1e-9) * (figure * self._areas)[:, None]
        field = Field.potts(unary / self._areas.mean(), pairs, bond / self._areas.mean())
        owner = most_probable(field, np.random.default_rng(0), restarts=1).classes
        return (figure * (owner == 0) + objects[:, 0]) / 2

    def on_pixels(self, belief: Floats) -> Floats:
        """A belief of each region as one of each cell of the lattice."""
        radius = max(round(SNAP_RADIUS * self._size), 1)
        return snap_to_edges(belief[self._regions], self._lab / SNAP_SPREAD, radius)

    def tightened(self, own: Floats) -> Floats:
        """Raise the rows and columns of the box that have no likely cell: a box is tight."""
        (x, y), (x0, y0, x1, y1) = self.lattice.centres(), self.xyxy[0]
        in_x, in_y = (x0 < x) & (x < x1), ((y0 < y) & (y < y1))[:, None]
        inside = own * (in_x & in_y)
        best_of_row = np.where(in_y, inside.max(1, keepdims=True), 1)
        best_of_column = np.where(in_x, inside.max(0), 1)
        return own / np.minimum(best_of_row, best_of_column).clip(0.2, 1) ** TIGHTNESS

    def guess(self, prior: FigurePrior, parts: TokenView) -> tuple[Bools, Bools]:
        """The cells of the own object, and those of any object, to learn from."""
        beliefs = self.beliefs(prior, parts)
        own = self.tightened(self.on_pixels(beliefs[:, 0])) > 0.5
        return own, own | (beliefs[self._regions, -1] < 0.5)

    def outline(self, prior: FigurePrior, parts: TokenView) -> Crop:
        """The own object's mask, at the image's resolution."""
        own = self.tightened(self.on_pixels(self.share_out(self.beliefs(prior, parts))))
        x0, y0, x1, y1 = self.lattice.extent.tolist()
        return Crop.around(cv2.resize(_without_specks(own), (x1 - x0, y1 - y0)) > 0.5, x0, y0)

    def _means(self, values: Floats) -> Floats:
        return region_sums(self._regions, values) / self._areas[:, None]


def _without_specks(belief: Floats) -> Floats:
    _, pieces = cv2.connectedComponents((belief > 0.5).astype(np.uint8))
    sizes = np.bincount(pieces.ravel())
    is_speck = sizes < SPECK * sizes[1:].sum()
    is_speck[0] = False
    return belief * ~is_speck[pieces]


def _weigh(cues: Cues, weights: Cues) -> Floats:
    odds = np.asarray(sum(cue * weight for cue, weight in zip(cues, weights, strict=True)))
    chances = np.exp(np.column_stack([odds, np.zeros(len(odds))]))
    return chances / chances.sum(1, keepdims=True)
