"""What a dataset holds, in numbers."""

from collections import Counter
from typing import Any

import numpy as np

from houghforest.data import VOID, Dataset
from houghforest.data.boxes import areas


def statistics(dataset: Dataset) -> dict[str, Any]:
    """Counts over all splits, ready for JSON. Crowd and difficult objects count; ignore areas not.

    An object's size is the side of the square with its box's area, in pixels. A dot has none.
    """
    sizes: dict[str, list[float]] = {name: [] for name in dataset.classes}
    counts = dict.fromkeys(dataset.classes, 0)
    for found in (sample.objects for sample in dataset):
        # Without its image, a box in fractions has no size in pixels.
        in_pixels = all(found.size) or found.xyxy.max(initial=0) > 2
        for name, size in zip(found.class_name, np.sqrt(areas(found.xyxy)).tolist(), strict=True):
            counts[name] += 1
            sizes[name] += [size] if in_pixels and size else []
    maps = _pixel_counts(dataset)
    return {
        "images": len(dataset),
        "objects": sum(counts.values()),
        "classes": {name: count for name, count in counts.items() if count},
        "unused_classes": [n for n, count in counts.items() if not count and not maps.get(n)],
        "sizes": {name: _spread(own) for name, own in sizes.items() if own},
        "splits": dict(Counter(sample.split for sample in dataset if sample.split)),
        "usable_images": sum(sample.usable for sample in dataset),
        "images_without_objects": sum(not len(s.objects) and not s.read_classes for s in dataset),
        "outlines": sum(o is not None for s in dataset for o in s.objects.outlines or ()),
        "dots": sum(int(sample.objects.is_dot.sum()) for sample in dataset),
        "crowd": sum(int(sample.crowd.sum()) for sample in dataset),
        **({"pixels": maps} if maps else {}),
        "problems": [problem._asdict() for problem in dataset.problems],
    }


def _spread(sizes: list[float]) -> dict[str, float]:
    values = np.quantile(sizes, [0, 0.5, 1]).round(1).tolist()
    return dict(zip(("min", "median", "max"), values, strict=True))


def _pixel_counts(dataset: Dataset) -> dict[str, int]:
    """The pixels of each class, where the labels are class maps."""
    maps = (sample.read_classes() for sample in dataset if sample.read_classes)
    counts = [np.bincount(m[m != VOID], minlength=len(dataset.classes)) for m in maps]
    return dict(zip(dataset.classes, np.sum(counts, 0).tolist(), strict=True)) if counts else {}
