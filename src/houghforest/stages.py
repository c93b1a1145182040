"""What each stage of a detector does at prediction.

A stage is a frozen, `stored` dataclass. Its `train` gives the stage, and beside it the stage's
output on training views that it has not seen, from which the next stage learns.
`pipeline.methods` says which stages make up each method.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from houghforest.data import Crop, Detections
from houghforest.data.arrays import Floats
from houghforest.errors import InputError
from houghforest.runtime import Runtime
from houghforest.tiling.results import Candidates, TileResult
from houghforest.tiling.tiles import Tile
from houghforest.tiling.views import Grid, Picture, View


class Widths(NamedTuple):
    """How many features each cell, each pixel of a patch, and each region has.

    The last three are the widths of a region's details, of the gist and of the regions' tokens.
    """

    cells: int = 0
    patches: int = 0
    regions: int = 0
    details: int = 0
    gist: int = 0
    tokens: int = 0


class Stage(Protocol):
    """What any stage may add to."""

    def prepare(self, runtime: Runtime) -> None:
        """Load any pretrained network, so that missing weights show before other work."""

    def facts(self, classes: Sequence[str]) -> dict[str, Any]:
        """Its part of `Detector.describe`."""
        return {}


class Features(Stage, Protocol):
    """Describes the pixels of a view."""

    def extract(self, view: View, runtime: Runtime) -> Grid: ...

    def widths(self, bands: int, cell: int) -> Widths:
        """Raises `ValueError` if it was made for other bands, or for cells of another size."""

    @property
    def needs_depth(self) -> bool:
        return False

    @property
    def cost(self) -> float:
        """The time that a cell takes, against a token of the small backbone."""
        return 1


class Learner(Stage, Protocol):
    """A stage that has learned from features and labels."""

    def check(self, widths: Widths, class_count: int) -> None:
        """Raise `ValueError` unless compiled code can run it safely on these."""


class Proposer(Learner, Protocol):
    """Finds candidates in the features of a tile."""

    def propose(self, tile: Tile, grid: Grid) -> Candidates: ...

    def space(self, result: TileResult) -> Floats:
        """The Hough space, `(classes, rows, columns)` at some bins a cell."""
        raise InputError("this model keeps no votes to show; train with the default method")


class Head(Learner, Protocol):
    """Improves the candidates of a tile: it may move, score, regroup or outline them."""

    def refine(self, result: TileResult, picture: Picture, runtime: Runtime) -> Candidates: ...


class Outliner(Learner, Protocol):
    """Draws masks for the detections that come without one."""

    def condense(self, result: TileResult) -> TileResult:
        """The little that it needs of a tile, to keep until the whole image is searched."""

    def drawing(
        self, picture: Picture, found: Detections, results: Sequence[TileResult]
    ) -> Callable[[int], Crop]:
        """A function from the index of a detection to its mask, which others may overlap."""

    def usual_mask(self, box: Floats, class_id: int) -> Crop:
        """The class's mean outline, in a box."""
