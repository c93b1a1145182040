"""Running a model's stages on the tiles of one image, on a budget of threads."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from houghforest.data import Detections, Raster
from houghforest.errors import InputError
from houghforest.pipeline.model import Model
from houghforest.runtime import Runtime, silent
from houghforest.tiling.results import TileResult
from houghforest.tiling.scale import Scale
from houghforest.tiling.tiles import EVERYWHERE, Tile
from houghforest.tiling.views import Picture

REPORTED_TILES = 16
"""An image with more tiles takes long enough to show its progress."""


class Search:
    """A model at work on an image. It raises `InputError` for one that the model cannot judge."""

    def __init__(self, model: Model, raster: Raster, runtime: Runtime) -> None:
        if model.features.needs_depth and raster.depth is None:
            raise InputError(
                f"{raster.name}: has no depth map, but the model was trained with depth; put one "
                "of the same name in a depth/ folder beside images/, or train with --no-depth"
            )
        self.model, self.picture, self.runtime = model, Picture.of(raster, model.intensity), runtime
        self._probed: dict[Tile, list[TileResult]] = {}

    def tiles(self, scale: float | None, near: Sequence[float] | None = None) -> list[Tile]:
        """Those that cover the image or a point, for objects `scale` times as large as learned."""
        tiles = self.model.tiling.tiles(self.picture.size, scale)
        if near is None:
            return tiles
        point = np.clip(np.array([near], float), 0, np.subtract(self.picture.size, 1))
        return [tile for tile in tiles if tile._replace(core=tile.window).owns(point)[0]]

    def results(self, tiles: Sequence[Tile]) -> Iterator[TileResult]:
        """One for each tile that holds any data, in order, and after each those of other zooms."""
        report = self.runtime.progress if len(tiles) > REPORTED_TILES else silent
        for done, results in enumerate(self._each(self._at_every_zoom, tiles), 1):
            report("Searching the tiles", done, len(tiles))
            yield from results

    def probe(self, window: tuple[int, ...], scale: float) -> Detections | None:
        """What a small window holds at one zoom, if any data. No tile is searched a second time."""
        x0, y0, x1, y1 = window
        own = self.model.tiling.tiles((x1 - x0, y1 - y0), scale)
        tiles = [tile.within(window, EVERYWHERE) for tile in own]
        self._probed |= dict(zip(tiles, self._each(self._run_stages, tiles), strict=True))
        results = [result for tile in tiles for result in self._probed[tile]]
        return self.model.detections(results, self.picture.size) if results else None

    def _each(
        self, work: Callable[[Tile, Runtime], list[TileResult]], tiles: Sequence[Tile]
    ) -> Iterator[list[TileResult]]:
        # Threads share out the tiles where a level has several, and otherwise a network's work.
        shared, alone = self.runtime, self.runtime.alone
        tiled = len(tiles) > len({tile.level for tile in tiles})
        outer, inner = (shared, alone) if tiled else (alone, shared)
        return outer.stream(lambda tile: work(tile, inner), tiles)

    def _at_every_zoom(self, tile: Tile, runtime: Runtime) -> list[TileResult]:
        model, results = self.model, self._probed.get(tile) or self._run_stages(tile, runtime)
        if not (results and model.zooms and isinstance(model.tiling, Scale)):
            return results
        found = model.detections(results, self.picture.size)
        own, *others = model.zooms.again(tile, found, model.tiling)
        more = (result for other in others for result in self._run_stages(other, runtime))
        return [results[0]._replace(tile=own), *more]

    def _run_stages(self, tile: Tile, runtime: Runtime) -> list[TileResult]:
        """One result, or none for a tile without data."""
        model, view = self.model, tile.view(self.picture, self.model.tiling.cell)
        if not view.valid.any():
            return []
        grid = model.features.extract(view, runtime)
        result = TileResult(tile, grid, model.proposer.propose(tile, grid))
        for head in model.heads:
            result = result._replace(candidates=head.refine(result, self.picture, runtime))
        return [result]
