"""The full model: `houghforest train` on the folder, in a process that yields to the page."""

import csv
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from houghforest.detector import Detector
from houghforest.errors import InputError
from houghforest.io import read_dataset
from houghforest.io.files import RESULTS_FOLDER
from houghforest.io.output import Guard, atomic_write
from houghforest.loading import load_detector
from houghforest.runtime import Runtime, thread_count

PAUSE = 4.0
"""Seconds between looks at the labels. Training starts when two looks agree."""
NICENESS = 10


class Full(NamedTuple):
    """A detector and its file."""

    detector: Detector
    path: Path


class Trainer:
    """Trains again whenever `labels` gives a new digest. It gives none while they are too few.

    Attributes:
        full: The folder's model, or the given one while that has seen more images.
        history: A row for each training: the labels, and the out-of-fold AP50.
        step: What the training in hand is doing.
    """

    def __init__(
        self, folder: Path, given: Path | None, labels: Callable[[], str], runtime: Runtime
    ) -> None:
        self.path = folder / RESULTS_FOLDER / "model.safetensors"
        self.step = self.error = ""
        self._folder, self._labels, self._runtime = folder, labels, runtime
        self._table = self.path.with_name("accuracy.csv")
        self.full = self.given = self._load(given) if given else None
        self.history: list[dict[str, Any]] = []
        self._tried, self._closed, self._lock = "", threading.Event(), threading.Lock()
        self._process: subprocess.Popen[str] | None = None

    def run(self) -> None:
        """Until `close`."""
        with self._lock, suppress(OSError, InputError, KeyError, IndexError, ValueError):
            self.history = list(csv.DictReader(self._table.read_text().splitlines()))
            self._adopt()
            self._tried = self.history[-1]["labels"]
        seen = ""
        while not self._closed.wait(PAUSE):
            if seen == (seen := self._labels()):
                self.catch_up(again=False)

    def catch_up(self, again: bool = True) -> None:
        """Train now, unless these labels were tried. A failure may be tried `again`."""
        with self._lock:
            tried = "" if again and self.error else self._tried
            if (labels := self._labels()) in ("", tried) or self._closed.is_set():
                return
            self._tried, self.step = labels, "Starting"
            try:
                self._train()
                self._note(self._adopt(), labels)
                self.error = ""
            except InputError as error:
                self.error = str(error)
            finally:
                self.step = ""

    def saved(self) -> Path:
        """The model of the latest labels."""
        self.catch_up()
        if not self.path.exists():
            raise InputError(self.error or "no model is trained yet; finish an image first")
        return self.path

    def taught(self, unlabelled: Sequence[Path]) -> Path:
        """A fast model of the latest labels, and of other images as the full model sees them."""
        teacher, path = self._load(self.saved()).detector, self.path.with_name("fast.safetensors")
        (guard := Guard()).check(path)
        model = Detector(effort="fast", jobs=self._runtime.jobs, weights=self._runtime.weights)
        with self._lock:
            try:
                dataset = replace(read_dataset(self._folder), problems=[])
                model.fit(dataset, unlabelled=unlabelled, teacher=teacher, progress=self._tell)
            finally:
                self.step = ""
        with guard.writing(path) as temporary:
            model.save(temporary)
        return path

    def close(self) -> None:
        self._closed.set()
        if self._process:
            self._process.terminate()

    def _train(self) -> None:
        jobs, weights = max(thread_count(self._runtime.jobs) - 1, 1), self._runtime.weights
        command = [sys.executable, "-P", "-m", "houghforest", "train", str(self._folder.absolute())]
        command += [f"--output={self.path.absolute()}", f"--jobs={jobs}"]
        command += [f"--weights={weights}"] if weights else []
        with subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, errors="replace"
        ) as process:
            self._process, line = process, ""
            if hasattr(os, "setpriority"):
                os.setpriority(os.PRIO_PROCESS, process.pid, os.nice(0) + NICENESS)
            for line in map(str.strip, process.stderr or ()):
                if line.endswith(" ..."):
                    self.step = line.removesuffix(" ...")
        if process.returncode > 0:
            raise InputError(line.removeprefix("Error: "))
        if process.returncode:
            raise InputError("training was stopped from outside, perhaps for lack of memory")

    def _tell(self, step: str, done: int, total: int) -> None:
        if self._closed.is_set():
            raise InputError("training was stopped")
        self.step = f"{step}: {done:,} of {total:,}" if total else step

    def _load(self, path: Path) -> Full:
        runtime = self._runtime
        return Full(load_detector(path, jobs=runtime.jobs, weights=runtime.weights), path)

    def _adopt(self) -> Detector:
        own = self._load(self.path)
        models = filter(None, [own, self.given])
        self.full = max(models, key=lambda each: len(each.detector.training_images))
        return own.detector

    def _note(self, detector: Detector, labels: str) -> None:
        estimates = detector.summary.estimates.values()
        scores = [each.ap50 for each in estimates if each.ap50 is not None]
        row = {
            "images": len(detector.training_images),
            "objects": sum(each.objects for each in estimates),
            "ap50": f"{np.mean(scores):.3f}" if scores else "",
            "labels": labels,
        }
        self.history = [*self.history, row]
        with atomic_write(self._table) as temporary, temporary.open("w", newline="") as file:
            table = csv.DictWriter(file, row, extrasaction="ignore")
            table.writeheader()
            table.writerows(self.history)
