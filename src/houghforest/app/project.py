"""A folder that is being labelled: its files, its classes, and the work in the background."""

import hashlib
import json
import logging
import threading
import warnings
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Any

from houghforest.app import counter
from houghforest.app.assistant import Assistant, View
from houghforest.app.labels import SUGGESTED, Labels
from houghforest.app.store import Store
from houghforest.app.training import Trainer
from houghforest.errors import InputError, InputWarning
from houghforest.io import read_dataset
from houghforest.io.files import RESULTS_FOLDER, SAMPLE_FOLDER, natural_order, read_lines
from houghforest.io.images import read_image
from houghforest.io.inputs import ImageFile, find_images
from houghforest.io.output import atomic_write, check_writable
from houghforest.io.writers import open_writer
from houghforest.runtime import Runtime

LEAST_OBJECTS = 5
"""In finished images and areas, before the full model is trained."""
IDLE = 5.0
"""Seconds between looks for other programs' edits."""


class Project:
    """The images have the numbers below `count`, and the pictures of a count's sample the rest.

    Attributes:
        notices: What the user should know about the folder.
    """

    def __init__(self, folder: Path, model: Path | None, runtime: Runtime) -> None:
        if not folder.is_dir():
            raise InputError(f"{folder}: is not a folder of images")
        self.folder, self.results, self.notices = folder, folder / RESULTS_FOLDER, list[str]()
        with warnings.catch_warnings(record=True, action="always", category=InputWarning) as left:
            images = find_images([folder], self._notice)
        for warning in left or ():
            if not any(own in str(warning.message) for own in (SAMPLE_FOLDER, RESULTS_FOLDER)):
                self._notice(warning.message)
        try:
            check_writable(folder, folder=True)
        except InputError as error:
            self._notice(f"{error}. Labels are shown, but no edit can be saved.")
        self.count, self.store = len(images), Store(folder, images)
        self.trainer = Trainer(folder, model, self._digest, runtime)
        self.counter = counter.Counter(self.store, self.trainer)
        self.assistant = Assistant(
            lambda number: read_image(self.store.path(number)),
            self.count,
            self.labels,
            self.classes,
            lambda: self.trainer.full and self.trainer.full.detector,
            runtime,
        )
        self._named: list[str] = []
        with suppress(InputError):
            self._named = read_lines(self.results / "classes.txt")
        self._focus: tuple[int, View] | None = None
        self._wake, self._closed = threading.Event(), False
        self._labels: tuple[int, dict[int, Labels], Counter[str]] = -1, {}, Counter()
        self._digested = -1, ""

    def start(self) -> None:
        for work in self._work, self.trainer.run:
            threading.Thread(target=work, daemon=True).start()

    def close(self) -> None:
        self._closed = True
        self._wake.set()
        self.trainer.close()
        self.counter.stop()

    def focus(self, number: int, view: View) -> None:
        """Tell the work ahead where the user is."""
        if number < self.count:
            self._focus = number, view
            self._wake.set()

    def labels(self) -> dict[int, Labels]:
        """Of the images that have any, the latest edited first."""
        if self._labels[0] != (revision := self.store.revision):
            entries = sorted(self.store.entries.copy().items(), key=lambda pair: pair[1].stamp)
            labels = {
                number: entry.labels
                for number, entry in reversed(entries)
                if number < self.count
                if entry.labels.finished
                or any(shape.get("aside") != SUGGESTED for shape in entry.labels.shapes)
            }
            counts = Counter(each.name for own in labels.values() for each in own.objects)
            self._labels = revision, labels, counts
        return self._labels[1]

    def classes(self) -> tuple[str, ...]:
        """In an order that stays, since it gives their colours and keys."""
        self.labels()
        known = self.trainer.given.detector.classes if self.trainer.given else ()
        used = [*known, *sorted(self._labels[2], key=natural_order)]
        self._named = list(dict.fromkeys([*self._named, *used]))
        return tuple(self._named)

    def rename_class(self, old: str | None, new: str | None) -> None:
        """In the list alone; with only one of the names, add or drop it. A class in use stays."""
        names = [new if name == old else name for name in self.classes()]
        self._named = list(dict.fromkeys(filter(None, [*names, new])))
        with atomic_write(self.results / "classes.txt") as temporary:
            temporary.write_text("".join(f"{name}\n" for name in self.classes()), "utf-8")

    def sample(self) -> list[int]:
        """The numbers of the pictures that the count still wants checked."""
        files = self.counter.result.waiting if self.counter.result else ()
        numbers = {image.path: n for n, image in enumerate(self.store.images) if n >= self.count}
        for picture in (file.with_suffix(".jpg") for file in files):
            if picture not in numbers:
                name = picture.relative_to(self.folder / SAMPLE_FOLDER).as_posix()
                numbers[picture] = len(self.store.images)
                self.store.images.append(ImageFile(picture, name, name.removesuffix(".jpg")))
        return [numbers[file.with_suffix(".jpg")] for file in files]

    def save_labels(self, format: str) -> Path:
        """Those of the finished images: other formats cannot say that an image is not."""
        labels, images = self.labels(), self.store.images
        finished = {images[n].path.resolve(): images[n] for n in labels if labels[n].finished}
        if not finished:
            raise InputError("no image is finished yet")
        dataset, path = read_dataset(self.folder), self.results / f"labels-{format}"
        with open_writer(path, [*finished.values()], dataset.classes, format=format) as write:
            for sample in dataset:
                if sample.path and (image := finished.get(sample.path.resolve())):
                    write(image, sample.objects)
        return path

    def counts(self) -> dict[str, int]:
        """The labelled objects of each class."""
        return {name: self._labels[2][name] for name in self.classes()}

    def _digest(self) -> str:
        """Of the images that teach background; empty while they have too few objects."""
        if self._digested[0] != (revision := self.store.revision):
            labels = {n: own for n, own in sorted(self.labels().items()) if own.teaches_background}
            drawn = sum(len(own.objects) for own in labels.values())
            content: list[Any] = [(self.store.images[n].name, x.shapes) for n, x in labels.items()]
            digest = hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]
            self._digested = revision, digest * (drawn >= LEAST_OBJECTS)
        return self._digested[1]

    def _work(self) -> None:
        try:
            if dataset := self.store.import_others():
                self._named += [name for name in dataset.classes if name not in self._named]
        except InputError as error:
            if "holds no label files" not in str(error):
                self._notice(f"Only LabelMe files beside the images are shown, since {error}")
        idle = True
        while not self._closed:
            self._wake.clear()
            try:
                for number in range(self.count if idle else 0):
                    self.store.entry(number)
                for _ in self.assistant.ahead(*self._focus) if self._focus else ():
                    if self._wake.is_set():
                        break
            except InputError as error:
                self._notice(error)
            except Exception:  # The page must go on saving labels whatever a model does.
                logging.exception("Work ahead failed")
            idle = not self._wake.wait(IDLE)

    def _notice(self, text: object) -> None:
        if str(text) not in self.notices:
            self.notices.append(str(text))
