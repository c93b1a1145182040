"""How large the objects are in an image whose size is unlike that of the training images.

It may be a mosaic or a crop, where objects keep their size in pixels, or a photograph at another
resolution, where they grow with the image. A few parts of it are searched both ways.
"""

import math
from collections.abc import Iterable, Iterator
from itertools import chain, islice, product
from numbers import Real

import numpy as np

from houghforest.data import Detections, boxes
from houghforest.data.arrays import Floats, Ints
from houghforest.errors import InputError
from houghforest.pipeline.model import Model
from houghforest.pipeline.search import Search
from houghforest.regions.mosaics import finest_scale, mosaic_scale
from houghforest.settings import StatedScale
from houghforest.tiling.scale import MAX_ENLARGEMENT, Scale, moments
from houghforest.tiling.tiles import Tiling

FAMILIAR = 1.04, 1.15
"""An image a little outside the training images' sizes is one of their kind: by as much as their
sizes vary, within this range."""

LARGEST_PHOTOGRAPH = 110_000_000
"""An image with more pixels is a mosaic."""

NEAR, SHAPE_EVIDENCE = 1.6, 1.0
"""Objects say little about scales this close. But if all the training images had one size, an image
of their shape is more likely resized, and one of another shape cut or joined."""

PROBES = 4
DECISIVE, FAINT = 1.0, 0.05
"""Evidence, in sure objects of a usual size: what ends the check, and what counts at all."""

CONFIDENCE_POWER = 4
"""A search at too fine a scale finds many parts of objects, but none with much confidence."""

SIZE_SLACK = 0.1
"""Added to the spread of the logarithms of a class's sizes."""

_GOLDEN = (math.sqrt(5) - 1) / 2


def choose_scale(searches: Iterable[Search], stated: StatedScale = None) -> float | None:
    """The size of objects, as a multiple of training's, in one or more images of one size.

    `None` for an image that is seen whole.
    """
    searches = iter(searches)
    if (first := next(searches, None)) is None:
        return 1.0
    tiling, size = first.model.tiling, first.picture.size
    if not isinstance(tiling, Scale):
        return mosaic_scale(tiling, first.model.features, first.picture, stated, first.runtime)
    growth, (least, _, greatest) = tiling.growth(size), tiling.image_sizes
    if stated is not None:
        scale = growth if stated == "image" else stated
        check_scale(tiling, scale)
        return float(scale)
    leeway = np.clip(greatest / least, *FAMILIAR)
    if least / leeway <= math.sqrt(math.prod(size)) <= greatest * leeway:
        return tiling.expected(size)
    if math.prod(size) > LARGEST_PHOTOGRAPH or growth < _finest(tiling):
        return 1.0

    (fine, coarse), lead = sorted([1.0, growth]), 0.0
    if coarse < NEAR * fine and (known := first.model.record.common_size):
        resized = math.isclose(max(size) / min(size), max(known) / min(known), rel_tol=0.01)
        lead = SHAPE_EVIDENCE if resized == (growth > 1) else -SHAPE_EVIDENCE
    for search in chain([first], searches):
        for evidence in islice(_evidence(search, tiling, fine, coarse), PROBES):
            if abs(lead := lead + evidence) >= DECISIVE:
                return coarse if lead > 0 else fine
    return tiling.expected(size) if abs(lead) < FAINT else coarse if lead > 0 else fine


def check_scale(tiling: Tiling, scale: StatedScale) -> None:
    """Raise `InputError` unless the model can search at this scale."""
    if scale is None:
        return
    finest = _finest(tiling) if isinstance(tiling, Scale) else finest_scale(tiling)
    if not (finest <= float(scale) <= 1e4 if isinstance(scale, Real) else str(scale) == "image"):
        raise InputError(
            f"the scale is {scale!r}, but for this model it must be 'image' or a number from "
            f"{finest:.2g} to 10,000"
        )


def _finest(tiling: Scale) -> float:
    """Below this scale the image would be enlarged far past any use, and at great cost."""
    return tiling.cell / (2 * MAX_ENLARGEMENT) / tiling.step


def _evidence(search: Search, tiling: Scale, fine: float, coarse: float) -> Iterator[float]:
    """For one window after another, how much better its objects suit the coarse scale."""

    def leads(found: Detections) -> Floats:
        return _support(search.model, found, coarse) - _support(search.model, found, fine)

    middle = searched_part(search.picture.size, tiling, coarse)
    if (overview := search.probe(middle, coarse)) is None:
        return
    windows = _windows(middle, min(tiling.image_sizes[1], tiling.tile * tiling.step) * fine)
    centres = boxes.centres(overview.xyxy)
    inside = np.all((centres >= windows[:, None, :2]) & (centres < windows[:, None, 2:]), axis=2)
    # Where the overview suspects objects comes first. The rest are spread over the image.
    promise = inside @ overview.confidence**CONFIDENCE_POWER
    for i in np.lexsort((np.arange(len(windows)) * _GOLDEN % 1, -promise)):
        if (found := search.probe(tuple(windows[i].tolist()), fine)) is not None:
            yield float(leads(found).sum() + leads(overview[inside[i]]).sum())


def searched_part(size: tuple[int, int], tiling: Scale, scale: float) -> tuple[int, ...]:
    """The whole image, or its middle if it is larger than two tiles by two."""
    side = 2 * tiling.tile * tiling.step * scale
    kept = np.array(size) if math.prod(size) <= side**2 else np.minimum(size, math.ceil(side))
    return tuple((np.r_[size - kept, size + kept] // 2).tolist())


def _windows(area: tuple[int, ...], side: float) -> Ints:
    """A grid of windows of about this side."""
    across, down = (
        np.linspace(start, end, max(round((end - start) / side), 1) + 1).astype(int)
        for start, end in (area[::2], area[1::2])
    )
    places = product(range(len(down) - 1), range(len(across) - 1))
    return np.array([(across[x], down[y], across[x + 1], down[y + 1]) for y, x in places])


def _support(model: Model, found: Detections, scale: float) -> Floats:
    """For each detection, near 1 if it is sure and has the size of its class at this scale."""
    known = boxes.log_sizes(model.record.xyxy), model.record.class_id, len(model.class_ids)
    means, spreads = (each[found.class_id] for each in moments(*known))
    misfit = (boxes.log_sizes(found.xyxy / scale) - means) / (spreads + SIZE_SLACK)
    return found.confidence**CONFIDENCE_POWER * np.exp(-(misfit**2) / 2)
