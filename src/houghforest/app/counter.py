"""`count` over the folder in the background, and saving what it found."""

import threading
from contextlib import closing
from pathlib import Path

from houghforest.app.store import Store
from houghforest.app.training import Full, Trainer
from houghforest.batch.job import Job, deciding_settings
from houghforest.batch.journal import kept_journal
from houghforest.batch.stream import Finding, findings
from houghforest.counting.collection import count_findings
from houghforest.counting.totals import Count
from houghforest.errors import InputError
from houghforest.io.files import RESULTS_FOLDER, SAMPLE_FOLDER
from houghforest.io.output import Guard, check_writable
from houghforest.io.tables import count_table, object_table
from houghforest.io.writers import open_writer


class _Stopped(Exception):
    pass


class Counter:
    """One count at a time.

    Attributes:
        progress: The step, the work done and the work in all; `None` when no count runs.
        failures: Why each image could not be searched.
    """

    def __init__(self, store: Store, trainer: Trainer) -> None:
        self.result: Count | None = None
        self.progress: tuple[str, int, int] | None = None
        self.failures: list[str] = []
        self.error = ""
        self._folder, self._store, self._trainer = store.folder, store, trainer
        self._found: list[Finding] = []
        self._model: Full | None = None
        self._stop, self._lock = threading.Event(), threading.Lock()

    @property
    def outdated(self) -> bool:
        """Whether the result is of an earlier model."""
        return self._model is not None and self._model is not self._trainer.full

    def start(self, check: int, masks: bool) -> None:
        """Search what was not searched with this model, and draw a sample of `check`."""
        if self._lock.acquire(blocking=False):
            self._stop.clear()
            self.progress, self.error = ("Training on the latest labels", 0, 0), ""
            threading.Thread(target=self._run, args=(check, masks), daemon=True).start()

    def stop(self) -> None:
        """What was searched is kept for the next start."""
        self._stop.set()

    def save(self, what: str, format: str) -> Path:
        """Write the `"counts"`, the `"measurements"`, or else the objects in a format."""
        if not (found := self._found):
            raise InputError("nothing is counted yet")
        folder, classes = self._folder / RESULTS_FOLDER, found[0].found.classes
        if what == "counts":
            with count_table(path := folder / "counts.csv", classes, Guard(), marked=True) as add:
                for one in found:
                    add(one.image.name, one.found, None)
        elif what == "measurements":
            with object_table(path := folder / "measurements.csv", Guard()) as measured:
                for one in found:
                    measured(one.image.name, one.measurements())
        else:
            path = folder / f"found-{format}"
            with open_writer(path, [one.image for one in found], classes, format=format) as write:
                for one in found:
                    write(one.image, one.found)
        return path

    def _run(self, check: int, masks: bool) -> None:
        try:
            self._trainer.catch_up()
            if not (full := self._trainer.full):
                advice = "finish an image or an area with a few objects, so that a model can learn"
                raise InputError(self._trainer.error or advice)
            check_writable(folder := self._folder / SAMPLE_FOLDER, folder=True)
            job, failures = Job(full.detector, masks=masks), list[InputError]()
            settings = deciding_settings(full.path, job)
            images = self._store.own_images(failures.append)
            with kept_journal(folder, job.model.classes, settings, False) as journal:
                results = findings(job, images, failures.append, None, journal, self._tell)
                with closing(results):
                    found = list(results)
            self.failures = list(map(str, failures))
            self.result = count_findings(job.model, found, folder, check, None, self._tell)
            self._found, self._model = found, full
        except (InputError, OSError) as error:
            self.error = str(error)
        except _Stopped:
            pass
        finally:
            self.progress = None
            self._lock.release()

    def _tell(self, step: str, done: int, total: int) -> None:
        if self._stop.is_set():
            raise _Stopped
        self.progress = step, done, total
