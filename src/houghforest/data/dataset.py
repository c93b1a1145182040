"""Labelled images. Pixels stay on disk until a sample is read."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, overload

import numpy as np

from houghforest.data.arrays import Bools, Floats, Ints
from houghforest.data.boxes import as_boxes
from houghforest.data.detections import Detections
from houghforest.data.raster import Raster

VOID = -1
"""The value of unlabelled pixels in a label image."""


class Problem(NamedTuple):
    """Something in the labels that was mended or left out."""

    kind: str
    file: str
    detail: str = ""


@dataclass(frozen=True, eq=False)
class Sample:
    """One labelled image.

    Attributes:
        name: Unique in its dataset, and never an absolute path.
        read: Loads the pixels, or raises `InputError`.
        objects: The labels, dots included. An image without any is a negative example.
        crowd: `(n,)`, true for objects marked crowd or difficult: neither object nor background.
        ignore: `(m, 4)` areas that are neither, and have no class.
        split: `"train"`, `"val"` or `"test"`; empty where the files name none.
        group: Images of one source (copies, augmented or not) share one; empty for a lone image.
        path: The image file, if there is one.
        read_classes: Loads the `(height, width)` class of every pixel, where that is the label.
        usable: False if the image is absent or does not fit its labels; `read` then says why.
        model_labelled: True if a teacher gave the labels. Such samples come after all the others.
    """

    name: str
    read: Callable[[], Raster]
    objects: Detections
    crowd: Bools
    ignore: Floats = field(default_factory=as_boxes)
    split: str = ""
    group: str = ""
    path: Path | None = None
    read_classes: Callable[[], Ints] | None = None
    usable: bool = True
    model_labelled: bool = False


@dataclass(frozen=True, eq=False)
class Dataset:
    """Samples that share one list of classes.

    Attributes:
        samples: In the order of the label file.
        classes: Names; a sample's `class_id` is a position here.
        category_ids: The label file's own number for each class, where it has numbers.
        problems: What reading mended or left out.
        source: What messages call the dataset.
        files: The label and image files that it was read from, which no output may replace.
    """

    samples: Sequence[Sample]
    classes: tuple[str, ...]
    category_ids: tuple[int, ...] | None = None
    problems: Sequence[Problem] = ()
    source: str = "the dataset"
    files: Sequence[Path] = ()

    def __len__(self) -> int:
        return len(self.samples)

    def __iter__(self) -> Iterator[Sample]:
        return iter(self.samples)

    @overload
    def __getitem__(self, which: int) -> Sample: ...
    @overload
    def __getitem__(self, which: slice) -> "Dataset": ...
    def __getitem__(self, which: int | slice) -> "Sample | Dataset":
        if isinstance(which, slice):
            return replace(self, samples=self.samples[which])
        return self.samples[which]

    @property
    def is_taught(self) -> bool:
        """Whether some of its samples are model-labelled."""
        return any(sample.model_labelled for sample in self)

    def for_training(self) -> "Dataset":
        """The usable images of the training split, or of all where the files name none."""
        return self.first_split("train", "")

    def for_testing(self) -> "Dataset":
        """The usable images of the test split, or else of the validation split, or else of all."""
        return self.first_split("test", "val")

    def with_classes(self, classes: tuple[str, ...]) -> "Dataset":
        """The same labels, numbered along `classes`. Those of any other class are dropped."""
        numbers = renumbering(self.classes, classes)

        def renumbered(sample: Sample) -> Sample:
            class_id = numbers[sample.objects.class_id]
            kept, read = class_id != VOID, sample.read_classes
            objects = replace(sample.objects[kept], class_id=class_id[kept], classes=classes)
            read = read and partial(_read_renumbered, read, numbers)
            return replace(sample, objects=objects, crowd=sample.crowd[kept], read_classes=read)

        ids = dict(zip(self.classes, self.category_ids or (), strict=False))
        own_ids = tuple(ids[name] for name in classes) if ids.keys() >= {*classes} else None
        samples = list(map(renumbered, self))
        return replace(self, samples=samples, classes=classes, category_ids=own_ids)

    def first_split(self, *splits: str) -> "Dataset":
        """The usable images of the first of these splits that has any, or else of all."""
        for split in splits:
            if samples := [sample for sample in self if sample.split == split]:
                break
        else:
            samples = list(self)
        # With nothing usable, all stay, so that reading the first one explains why.
        return replace(self, samples=[sample for sample in samples if sample.usable] or samples)


def renumbering(old: Sequence[str], new: Sequence[str]) -> Ints:
    """A table from positions in `old` to those in `new`, or to `VOID`. `VOID` itself stays.

    >>> renumbering(["cat", "dog"], ["dog"])[[0, 1, VOID]]
    array([-1,  0, -1])
    """
    positions = {name: position for position, name in enumerate(new)}
    return np.array([*(positions.get(name, VOID) for name in old), VOID])


def _read_renumbered(read: Callable[[], Ints], numbers: Ints) -> Ints:
    return numbers.astype(np.int32)[read()]
