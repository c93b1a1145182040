"""How large the objects are in an image whose size is unlike that of the training images.

It may be a mosaic or a crop, where objects keep their size in pixels, or a photograph at another
resolution, where they grow with the image. A few parts of it are searched both ways.
"""

import math
from collections.abc import Iterable, Iterator
from itertools import chain, islice, product
from typing import Any, NamedTuple

import numpy as np

from houghforest.data import Detections, Raster, boxes
from houghforest.data.arrays import Floats
from houghforest.errors import InputError
from houghforest.features.scale import MAX_ENLARGEMENT
from houghforest.models.choices import StatedScale
from houghforest.models.search import Search
from houghforest.models.trained import Sighting, Trained

FAMILIAR = 1.15
"""An image up to this much outside the range of the training images' sizes is one of their kind."""

HARMLESS = 1.3
"""Scales that differ by less find the same objects."""

LARGEST_PHOTOGRAPH = 110_000_000
"""An image with more pixels is a mosaic."""

PROBES = 4
DECISIVE, FAINT = 1.0, 0.05
"""Evidence, in sure objects of a usual size: what ends the check, and what counts at all."""

CONFIDENCE_POWER = 4
"""A search at too fine a scale finds many parts of objects, but none with much confidence."""

SIZE_SLACK = 0.1
"""Added to the spread of the logarithms of a class's sizes."""

_GOLDEN = (math.sqrt(5) - 1) / 2


class Verdict(NamedTuple):
    """The scale, and the whole image's sightings at that scale if the check has made them."""

    scale: float
    sightings: list[Sighting] | None = None


def choose_scale(search: Search, rasters: Iterable[Raster], stated: StatedScale = None) -> Verdict:
    """The size of objects, as a multiple of training's, in one or more images of one size."""
    model, rasters = search.model, iter(rasters)
    if (first := next(rasters, None)) is None:
        return Verdict(1)
    growth = math.sqrt(math.prod(first.size)) / model.scale.image_sizes[1]
    if stated is not None:
        return Verdict(usable(model, growth if stated == "image" else stated))
    expected = growth if model.scale.follows_image else 1.0
    if math.prod(first.size) > LARGEST_PHOTOGRAPH and not _is_familiar(model, growth):
        return Verdict(1.0)
    if _is_familiar(model, growth) or 1 / HARMLESS < growth < HARMLESS:
        return Verdict(expected)
    if growth < _finest(model):
        return Verdict(1.0)

    fine, coarse = sorted([1.0, growth])
    lead, seen = 0.0, None
    for raster in chain([first], rasters):
        part = _middle(raster, 2 * model.scale.tile * model.scale.step * coarse)
        sightings = list(search.sightings(part, search.frames(part, coarse)))
        seen = sightings if part is first else None
        for evidence in islice(_evidence(search, part, sightings, fine, coarse), PROBES):
            if abs(lead := lead + evidence) >= DECISIVE:
                return Verdict(coarse, seen) if lead > 0 else Verdict(fine)
    is_coarse = lead > 0 if abs(lead) >= FAINT else expected == coarse
    return Verdict(coarse, seen) if is_coarse else Verdict(fine)


def _is_familiar(model: Trained, growth: float) -> bool:
    least, typical, greatest = model.scale.image_sizes
    return least / FAMILIAR <= growth * typical <= greatest * FAMILIAR


def _finest(model: Trained) -> float:
    """Below this scale the image would be enlarged far past any use, and at great cost."""
    return model.features.cell / (2 * MAX_ENLARGEMENT) / model.scale.step


def usable(model: Trained, scale: float) -> float:
    """The scale, or an `InputError`."""
    if isinstance(scale, str) or not _finest(model) <= scale <= 1e4:
        raise InputError(
            f"the scale is {scale!r}, but for this model it must be 'image' or a number from "
            f"{_finest(model):.2g} to 10,000"
        )
    return float(scale)


def _middle(raster: Raster, side: float) -> Raster:
    """The raster itself, unless it is larger than a square of this side."""
    size = np.array(raster.size)
    if size.prod() <= side**2:
        return raster
    kept = np.minimum(size, math.ceil(side))
    return raster.part((*(size - kept) // 2, *(size + kept) // 2))


def _evidence(
    search: Search, raster: Raster, sightings: list[Sighting], fine: float, coarse: float
) -> Iterator[float]:
    """For one window after another, how much better its objects suit the coarse scale."""
    model = search.model
    overview = model.detections(sightings, raster.size)
    leads = _support(model, overview, coarse) - _support(model, overview, fine)
    side = min(model.scale.image_sizes[1], model.scale.tile * model.scale.step) * fine
    windows = _windows(raster.size, side)
    centres = boxes.centres(overview.xyxy)
    inside: Any = ((centres >= windows[:, None, :2]) & (centres < windows[:, None, 2:])).all(2)
    # Where the overview suspects objects comes first. The rest are spread over the image.
    promise = inside @ overview.confidence**CONFIDENCE_POWER
    for i in np.lexsort((np.arange(len(windows)) * _GOLDEN % 1, -promise)):
        part = raster.part(tuple(windows[i].tolist()))
        if close := list(search.sightings(part, search.frames(part, fine))):
            found = model.detections(close, part.size)
            lead = _support(model, found, coarse) - _support(model, found, fine)
            yield float(lead.sum() + leads[inside[i]].sum())


def _windows(size: tuple[int, int], side: float) -> Floats:
    """A grid of windows of about this side."""
    across, down = (np.linspace(0, n, max(round(n / side), 1) + 1).astype(int) for n in size)
    places = product(range(len(down) - 1), range(len(across) - 1))
    return np.array([(across[x], down[y], across[x + 1], down[y + 1]) for y, x in places])


def _support(model: Trained, found: Detections, scale: float) -> Floats:
    """For each detection, near 1 if it is sure and has the size of its class at this scale."""
    classes, count = model.objects.class_id, len(model.classes)
    known, members = boxes.log_sizes(model.objects.xyxy), np.bincount(classes, None, count).clip(1)
    means = np.bincount(classes, known, count) / members
    spreads = np.sqrt(np.bincount(classes, (known - means[classes]) ** 2, count) / members)
    misfit = boxes.log_sizes(found.xyxy / scale) - means[found.class_id]
    misfit /= spreads[found.class_id] + SIZE_SLACK
    return found.confidence**CONFIDENCE_POWER * np.exp(-(misfit**2) / 2)
