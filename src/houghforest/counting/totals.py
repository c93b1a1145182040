"""The result of a count."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np

from houghforest.counting.units import Unit
from houghforest.data.arrays import Floats, Ints
from houghforest.data.notebook import html_table
from houghforest.metrics.correction import FEWEST_CHECKED, Correction


class Total(NamedTuple):
    """The count of one class.

    Attributes:
        found: By the model alone.
        total: With the labels in place of the model's counts, and the rest corrected by the sample.
        low: With `high`, the 95% interval of the total; `None` without a sample to support one.
        more_to_halve: About how many more to check for an interval half as wide.
    """

    found: int
    total: int
    low: int | None = None
    high: int | None = None
    more_to_halve: int | None = None


@dataclass(frozen=True)
class Count:
    """The totals over some images, and what they rest on.

    Attributes:
        images: How many were searched.
        tiles: Those of huge images. The next two count tiles in place of such an image.
        checked: The size of the random sample.
        known: The others whose labels are taken as they are, such as training images.
        waiting: The label files of the sample that are still to be checked.
        folders: The `found` and `total` of each class, for each folder of images.
        unfamiliar: The names of the images that are unlike those of training.
    """

    images: int
    tiles: int
    checked: int
    known: int
    classes: Mapping[str, Total]
    folders: Mapping[str, Mapping[str, Total]]
    waiting: Sequence[Path] = ()
    unfamiliar: Sequence[str] = ()

    @classmethod
    def of(
        cls,
        units: Sequence[Unit],
        truth: Mapping[Unit, Ints],
        sample: set[Unit],
        crowded: Floats,
        waiting: Sequence[Path] = (),
    ) -> "Count":
        """From the true counts of some units, of which those in `sample` are a random choice.

        Args:
            crowded: For each class, as `Correction` takes it.
        """
        names, found = units[0].found.classes, np.array([unit.counts for unit in units])
        each = np.array([truth.get(unit, unit.counts) for unit in units], float)
        known, drawn = (np.array([unit in some for unit in units]) for some in (truth, sample))
        classes = {}
        for name, own, best, crowd in zip(names, found.T, each.T, crowded, strict=True):
            certain, interval = round(best[known].sum()), tuple[int, ...]()
            if known.all():
                interval = certain, certain, 0
            elif len(sample) >= FEWEST_CHECKED:
                correction = Correction(own[drawn], best[drawn], own[~known], crowd)
                best[~known], (low, high) = correction.estimates, correction.interval
                interval = certain + low, certain + high, correction.more_to_halve
            classes[name] = Total(int(own.sum()), max(round(best.sum()), certain), *interval)
        places = np.array([str(PurePosixPath(unit.image.name).parent) for unit in units])
        folders = {}
        for place in dict.fromkeys(places.tolist()):
            sums = found[places == place].sum(0), each[places == place].sum(0).round().clip(0)
            folders[place] = dict(
                zip(names, map(Total, *np.array(sums, int).tolist()), strict=True)
            )
        images, tiles = len({unit.image for unit in units}), sum(unit.is_tile for unit in units)
        odd = list(dict.fromkeys(unit.image.name for unit in units if unit.found.unfamiliar))
        checked = len(sample), len(truth) - len(sample)
        return cls(images, tiles, *checked, classes, folders, waiting, odd)

    def to_dict(self) -> dict[str, Any]:
        """Every figure, as `count --json` prints it."""
        return {
            **vars(self),
            "classes": {name: total._asdict() for name, total in self.classes.items()},
            "folders": {
                folder: {name: {"found": t.found, "total": t.total} for name, t in own.items()}
                for folder, own in self.folders.items()
            },
            "waiting": list(map(str, self.waiting)),
        }

    def table(self) -> tuple[list[str], list[list[str]]]:
        """The header and a row for each class."""
        rows = [
            [
                name,
                f"{t.found:,}",
                f"{t.total:,}",
                "-" if t.low is None else f"{t.low:,} to {t.high:,}",
            ]
            for name, t in self.classes.items()
        ]
        return ["class", "found", "total", "95% interval"], rows

    def _repr_html_(self) -> str:
        return html_table(f"{self.images} images; {self.checked} checked", *self.table())
