"""The label files of a folder: one of LabelMe's beside each image, rewritten at every edit."""

import json
import math
import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from houghforest.app.labels import LABELLED, SUGGESTED, Labels, Shape
from houghforest.data import Dataset
from houghforest.errors import InputError
from houghforest.io import read_dataset, suggestions
from houghforest.io.files import read_json, walk
from houghforest.io.formats import labelme
from houghforest.io.images import read_header
from houghforest.io.inputs import Failed, ImageFile
from houghforest.io.output import atomic_write

ASIDE = "houghforestProposals"
"""The key of the rejected and the undecided proposals, which no reader takes for labels."""
_LABELME_SHAPE: Shape = {"group_id": None, "description": "", "flags": {}}


@dataclass(frozen=True)
class Entry:
    """What is known of an image's file.

    Attributes:
        stamp: Changes with the file, and grows with time. Empty if there is none.
        fault: Why it may not be edited.
        rest: All of it that is not among the labels, which an edit keeps.
    """

    stamp: tuple[int, ...] = ()
    labels: Labels = field(default_factory=Labels)
    fault: str = ""
    rest: dict[str, Any] = field(default_factory=dict)


class Store:
    """Images are known by their numbers. `revision` grows when any labels are seen to change."""

    def __init__(self, folder: Path, images: Sequence[ImageFile]) -> None:
        self.folder, self.images, self.revision = folder, list(images), 0
        self._listed = tuple(images)  # Those of a count's sample join `images` later.
        self.entries: dict[int, Entry] = {}
        self.imported = threading.Event()
        self._others: dict[int, Labels] = {}
        self._layered, self._lock = False, threading.RLock()

    def path(self, number: int) -> Path:
        """The image, which must be in the folder."""
        return self.inside(self.images[number].path)

    def own_images(self, failed: Failed) -> list[ImageFile]:
        """The folder's images. A link that leads out of it goes to `failed`."""
        images = []
        for number, image in enumerate(self._listed):
            try:
                self.path(number)
                images.append(image)
            except InputError as error:
                failed(error)
        return images

    def file(self, number: int) -> Path:
        """Its LabelMe file."""
        image = self.images[number]
        return image.path.with_name(f"{image.stem.rpartition('/')[2]}.json")

    def import_others(self) -> Dataset | None:
        """Read the labels in any other format. They are shown until their image is edited."""
        try:
            own = {os.fspath(image.path) for image in self.images}
            own |= {os.fspath(self.file(number)) for number in range(len(self.images))}
            if own.issuperset(map(os.fspath, walk(self.folder))):
                return None
            dataset = read_dataset(self.folder)
            numbers = {image.path.resolve(): number for number, image in enumerate(self.images)}
            ours = {*numbers, *(self.file(number).resolve() for number in numbers.values())}
            self._layered = any(file.resolve() not in ours for file in dataset.files)
            for sample in dataset:
                number = numbers.get(sample.path.resolve()) if sample.path else None
                if number is not None and sample.usable and not self.file(number).exists():
                    self._others[number] = Labels.of(sample)
            return dataset
        finally:
            self.imported.set()

    def entry(self, number: int) -> Entry:
        """As it is on disk now."""
        self.imported.wait()
        with self._lock:
            stamp, known = _stamp(self.file(number)), self.entries.get(number)
            if known is None or known.stamp != stamp:
                entry = self.entries[number] = self._read(number, stamp)
                self.revision += entry.labels != (known.labels if known else Labels())
            return self.entries[number]

    def edit(
        self, number: int, remove: Sequence[Shape], add: Sequence[Shape], finished: bool | None
    ) -> Entry:
        """Apply `Labels.edited` to the file as it is now. It is on disk when this returns."""
        self.imported.wait()
        with self._lock:
            # A coarse clock can hide another program's edit from the stamp.
            file, entry = self.file(number), self._read(number, _stamp(self.file(number)))
            if entry.fault:
                raise InputError(entry.fault)
            labels = entry.labels.edited(remove, add, finished)
            document = entry.rest or labelme.blank(self.path(number).name, self._size(number))
            flags = {**(document.get("flags") or {}), labelme.FINISHED: labels.finished}
            shapes = [_LABELME_SHAPE | shape for shape in labels.shapes if "aside" not in shape]
            document = document | {
                "flags": flags,
                "shapes": shapes,
            }
            document[ASIDE] = [shape for shape in labels.shapes if "aside" in shape]
            if self._layered and not entry.stamp:
                document[labelme.EDIT] = True
            with atomic_write(file) as temporary, temporary.open("w") as out:
                out.write(json.dumps(document, indent=1))
                out.flush()
                os.fsync(out.fileno())
            self.entries[number] = self._read(number, _stamp(file))
            self.revision += 1
            return self.entries[number]

    def _read(self, number: int, stamp: tuple[int, ...]) -> Entry:
        if not stamp:
            return Entry(labels=self._others.get(number, Labels()))
        file = self.file(number)
        try:
            document = read_json(self.inside(file))
            if not _is_labelme(document):
                raise InputError(f"{file}: is not a sound LabelMe file; mend it or rename it")
            stated = document.get("imageWidth"), document.get("imageHeight")
            if all(stated) and stated != self._size(number):
                fault = (
                    f"{file}: was drawn on the image at another size or turn, so it is only shown; "
                    "edit it in the program that made it"
                )
                return Entry(stamp, Labels.of(read_dataset(file)[0]), fault)
        except InputError as error:
            return Entry(stamp, fault=str(error))
        shapes, aside = document.pop("shapes"), document.pop(ASIDE, [])
        finished = (document.get("flags") or {}).get(labelme.FINISHED) is not False
        if suggestions.is_unchecked(document | {"shapes": shapes}):
            shapes, finished = [shape | {"aside": SUGGESTED} for shape in shapes], False
        labels = Labels([*shapes, *aside], finished)
        if len(labels.boxes(LABELLED)):
            labels = Labels(labels.shapes)
        return Entry(stamp, labels, rest=suggestions.as_plain(document) | {"shapes": []})

    def _size(self, number: int) -> tuple[int, int]:
        stored, orientation = read_header(self.path(number))
        return orientation.size(stored)

    def inside(self, path: Path) -> Path:
        """`path`, unless it leads out of the folder."""
        if not path.resolve().is_relative_to(self.folder.resolve()):
            raise InputError(f"{path}: is a link that leads out of {self.folder}; copy it there")
        return path


def _stamp(file: Path) -> tuple[int, ...]:
    try:
        status = file.stat()
    except OSError:
        return ()
    return status.st_mtime_ns, status.st_size, status.st_ino


def _is_labelme(document: Any) -> bool:
    try:
        return isinstance(document.get("flags") or {}, dict) and all(
            isinstance(shape["label"], str)
            and shape["points"]
            and all(math.isfinite(x) and math.isfinite(y) for x, y in shape["points"])
            for shape in document["shapes"] + document.get(ASIDE, [])
        )
    except (AttributeError, KeyError, TypeError, ValueError):
        return False
