"""The results of an unfinished run, kept as they come so that the run can go on after a stop."""

import hashlib
import json
import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load, save

from houghforest.batch.job import Outcome
from houghforest.data import Crop, Detections, PixelSize
from houghforest.errors import InputError
from houghforest.io.files import reading
from houghforest.io.inputs import ImageFile
from houghforest.io.output import is_remembered, remember, writing_to

_APPLICATION = b"hgfj"
_APPLICATION_IN_HEADER = slice(68, 72)
_DAMAGED = "is damaged; discard the stopped run's results with --restart"


class _Damaged(InputError):
    """SQLite cannot make sense of the file."""


class Journal:
    """Each image's outcome, under its `key_of`."""

    def __init__(self, path: Path, database: sqlite3.Connection, classes: tuple[str, ...]) -> None:
        self.path, self._database, self._classes = path, database, classes

    def count(self) -> int:
        """How many outcomes it holds."""
        return self._database.execute("SELECT count(*) FROM outcomes").fetchone()[0]

    def get(self, key: str | None) -> Outcome | None:
        """The outcome of an image that has not changed since."""
        with reading(self.path, "a journal (--restart discards it)"):
            query = "SELECT facts, arrays FROM outcomes WHERE image = ?"
            row = self._database.execute(query, [key]).fetchone()
            return row and _unpacked(row[0], row[1], self._classes)

    def add(self, key: str | None, outcome: Outcome) -> None:
        """Keep an outcome. A kill leaves it whole or absent."""
        with _writing(self.path):
            row = key, *_packed(outcome)
            self._database.execute("REPLACE INTO outcomes VALUES (?, ?, ?)", row)

    def facts(self, key: str | None) -> Any:
        """What `add_facts` kept of an image that has not changed since."""
        with reading(self.path, "a journal (--restart discards it)"):
            query = "SELECT facts FROM outcomes WHERE image = ?"
            row = self._database.execute(query, [key]).fetchone()
            return row and json.loads(row[0])

    def add_facts(self, key: str | None, facts: object) -> None:
        """Keep plain values in place of an outcome."""
        with _writing(self.path):
            row = key, json.dumps(facts)
            self._database.execute("REPLACE INTO outcomes VALUES (?, ?, NULL)", row)


@contextmanager
def open_journal(
    path: Path,
    classes: tuple[str, ...],
    settings: Mapping[str, object],
    restart: bool = False,
    overwrite: bool = False,
    keep: bool = False,
) -> Iterator[Journal]:
    """The journal at `path`, locked. It is deleted when the block ends, unless that is cut short.

    Args:
        settings: All that decides the results, under the names that a message should use.
        restart: Discard what an earlier run left, even if it is damaged.
        overwrite: With `restart`, discard a damaged file that cannot be told to be a journal too.
        keep: Leave it when the block ends, for the next run.
    """
    new_folders = [folder for folder in path.absolute().parents if not os.path.lexists(folder)]
    try:
        database = _open(path, settings, restart)
    except _Damaged:
        _discard(path, restart, overwrite)
        database = _open(path, settings, restart)
    with closing(database):
        remember(path)
        journal, finished = Journal(path, database, classes), False
        try:
            yield journal
            finished = True
        finally:
            if (finished and not keep) or not journal.count():
                database.close()
                path.unlink(missing_ok=True)
                with suppress(OSError):
                    for folder in new_folders:
                        folder.rmdir()


def kept_journal(
    folder: Path, classes: tuple[str, ...], settings: Mapping[str, object], restart: bool
) -> AbstractContextManager[Journal]:
    """A journal that outlasts its run. Other settings have another one."""
    name = hashlib.sha256(ascii(settings).encode()).hexdigest()[:16]
    return open_journal(folder / f"{name}.journal", classes, settings, restart, restart, keep=True)


def _open(path: Path, settings: Mapping[str, object], restart: bool) -> sqlite3.Connection:
    with _writing(path), ExitStack() as on_failure:
        path.parent.mkdir(parents=True, exist_ok=True)
        database = sqlite3.connect(path, timeout=0, isolation_level=None)
        on_failure.callback(database.close)
        _take(path, database, {name: str(value) for name, value in settings.items()}, restart)
        on_failure.pop_all()
    return database


def _discard(path: Path, restart: bool, overwrite: bool) -> None:
    """Delete a damaged journal, if the user asked for that."""
    with writing_to(path):
        with path.open("rb") as file:
            has_our_header = file.read(100)[_APPLICATION_IN_HEADER] == _APPLICATION
        if not (has_our_header or is_remembered(path) or overwrite):
            raise InputError(
                f"{path}: is damaged, or is no journal of houghforest's; choose another output, "
                "or discard it with --restart --overwrite"
            )
        if not restart:
            raise _Damaged(f"{path}: {_DAMAGED}")
        Path(f"{path}-wal").unlink(missing_ok=True)
        path.unlink()


def _take(path: Path, database: sqlite3.Connection, now: dict[str, str], restart: bool) -> None:
    """Lock the journal until it is closed, and make sure that it is sound and of this very job."""
    application = int.from_bytes(_APPLICATION)
    database.execute("PRAGMA locking_mode = EXCLUSIVE")
    is_used = database.execute("SELECT 1 FROM sqlite_master").fetchone()
    if is_used and database.execute("PRAGMA application_id").fetchone()[0] != application:
        raise InputError(f"{path}: is not a journal of houghforest's; choose another output")
    if database.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
        raise _Damaged(f"{path}: {_DAMAGED}")
    database.executescript(
        f"""PRAGMA application_id = {application};
        PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
        CREATE TABLE IF NOT EXISTS settings (name TEXT PRIMARY KEY, value TEXT);
        CREATE TABLE IF NOT EXISTS outcomes (image TEXT PRIMARY KEY, facts TEXT, arrays BLOB);"""
    )
    if restart:
        database.execute("DELETE FROM outcomes")
    before = dict(database.execute("SELECT name, value FROM settings"))
    changed = [name for name, value in now.items() if before.get(name) != ascii(value)]
    if changed and database.execute("SELECT 1 FROM outcomes").fetchone():
        raise InputError(
            f"{path}: holds an unfinished run that differs in {' and '.join(changed)}. Run that "
            "command again to finish it, or discard its results with --restart"
        )
    rows = [(name, ascii(value)) for name, value in now.items()]
    database.executemany("REPLACE INTO settings VALUES (?, ?)", rows)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        with writing_to(path):
            yield
    except (sqlite3.Error, UnicodeDecodeError) as error:
        # Text that is not UTF-8 fails in Python, and so has no code.
        match getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF:
            case sqlite3.SQLITE_BUSY:
                raise InputError(f"{path}: another run is writing these results") from error
            case sqlite3.SQLITE_CORRUPT | sqlite3.SQLITE_NOTADB | sqlite3.SQLITE_ERROR:
                raise _Damaged(f"{path}: {_DAMAGED}") from error
        raise InputError(f"{path}: cannot be written: {error}") from error


def key_of(image: ImageFile) -> str | None:
    """The path, size and time of change of the file. Take it before the file is read."""
    with suppress(OSError):
        status, frame = image.path.stat(), image.frame and image.frame[0]
        return json.dumps([str(image.path.resolve()), frame, status.st_size, status.st_mtime_ns])
    return None


def _packed(outcome: Outcome) -> tuple[str, bytes]:
    found = outcome.found
    arrays = {"xyxy": found.xyxy, "class_id": found.class_id, "confidence": found.confidence}
    if found.outlines is not None:
        crops = [crop for crop in found.crops if crop is not None]
        bits = [np.packbits(crop.pixels) for crop in crops]
        arrays["masks"] = np.concatenate([np.zeros(0, np.uint8), *bits])
        arrays["mask_boxes"] = np.array([crop.box for crop in crops], np.int64).reshape(-1, 4)
    facts = json.dumps([found.size, (found.scale, found.unfamiliar), outcome.pixel_size])
    return facts, save({name: np.ascontiguousarray(array) for name, array in arrays.items()})


def _unpacked(facts: str, content: bytes, classes: tuple[str, ...]) -> Outcome:
    (size, remarks, pixel_size), arrays, crops = json.loads(facts), load(content), None
    if "masks" in arrays:
        crops, rest = [], arrays["masks"]
        for x0, y0, x1, y1 in arrays["mask_boxes"].tolist():
            area = (y1 - y0) * (x1 - x0)
            own, rest = np.split(rest, [-(-area // 8)])
            crops.append(Crop(x0, y0, np.unpackbits(own)[:area].reshape(y1 - y0, x1 - x0) > 0))
    columns = arrays["xyxy"], arrays["class_id"], arrays["confidence"]
    found = Detections(*columns, classes, (size[0], size[1]), crops, *remarks)
    return Outcome(found, pixel_size and PixelSize(*pixel_size))
