"""Prediction, from the image to its detections. `Search` runs the stages on each tile."""

from dataclasses import replace
from functools import partial

import numpy as np

from houghforest.data import Crop, Detections, Raster
from houghforest.data.arrays import Floats
from houghforest.masks.exclusive import CHECKED, share_out
from houghforest.pipeline.model import Model
from houghforest.pipeline.scale_choice import choose_scale
from houghforest.pipeline.search import Search
from houghforest.runtime import Runtime
from houghforest.settings import StatedScale


def predict(
    model: Model,
    raster: Raster,
    least: Floats,
    masks: bool,
    stated: StatedScale,
    runtime: Runtime,
    near: tuple[float, float] | None = None,
) -> Detections:
    """The detections that reach the `least` confidence of their class, strongest first."""
    search, outliner, least = Search(model, raster, runtime), model.outliner, least[model.class_ids]
    scale = choose_scale([search], stated)
    # A tile's features are dropped as it passes. What is kept is smaller than its pixels.
    regions, results = model.regions and model.regions.on(search.picture, scale or 1, runtime), []
    familiarity, measures = model.familiarity, []
    for result in search.results(search.tiles(scale, near)):
        results.append(outliner.condense(result) if outliner else result)
        if regions and result.tile.zoom == 1:
            regions.note(result)
        if familiarity and (result.tile.zoom, result.tile.level) == (1, 0):
            measures.append(familiarity.measure(result.grid))
    found = model.detections(results, raster.size)
    if regions:
        found = regions.select(found)
    # Most detections are too weak to matter, and a mosaic has very many.
    found = found[found.confidence >= min(least.min(), CHECKED)]
    if outliner:
        wanted, learned = found.confidence >= least[found.class_id], model.learned_thresholds
        better = partial(regions.outline, found) if regions else None
        found = share_out(
            outliner, search.picture, found, results, learned, wanted, masks, runtime, better
        )

    order = np.argsort(-found.confidence, kind="stable")
    found = found[order[found.confidence[order] >= least[found.class_id[order]]]]
    outlines = [mask and _with_data(mask, raster) for mask in found.crops] if masks else None
    found = replace(found, class_id=model.class_ids[found.class_id], classes=model.classes)
    unfamiliar = familiarity.is_unfamiliar(measures) if familiarity else None
    return replace(found, outlines=outlines, scale=scale, unfamiliar=unfamiliar)


def _with_data(mask: Crop, raster: Raster) -> Crop:
    valid = raster.part(mask.box).valid if mask.area else None
    return mask if valid is None else Crop.around(mask.pixels & valid, mask.x, mask.y)
