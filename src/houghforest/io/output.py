"""Writing files whole or not at all, and never over anyone's work."""

import hashlib
import os
import re
import secrets
import sqlite3
import warnings
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from platformdirs import user_state_path

from houghforest.errors import InputError, InputWarning
from houghforest.io.files import is_image, is_video
from houghforest.io.provenance import mark_as_result

_REMEMBERED_FILES = 2_000_000
_DOCUMENT_NAME = re.compile(r"\.((geo)?json|[ct]sv|xml|zip|roi|txt|xlsx|html?|ya?ml|pdf)$", re.I)


@contextmanager
def writing_to(path: Path | str) -> Iterator[None]:
    """Turns a failure of the disk into an `InputError` that names `path`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror or error}") from error


@contextmanager
def atomic_write(path: str | os.PathLike[str], lock: Path | None = None) -> Iterator[Path]:
    """Gives a temporary path, which becomes `path` only if the block ends without an error.

    Args:
        lock: A file that no other process can hold meanwhile. The temporary path is then the same
            each time, so that what a killed run left there goes when the run is repeated.
    """
    path = Path(path)
    check_writable(path)
    target = path.resolve()
    owner = os.fsencode(lock.resolve() / target.name) if lock else secrets.token_bytes()
    temporary = target.with_name(f".{hashlib.sha256(owner).hexdigest()[:16]}.part{path.suffix}")
    try:
        with writing_to(path):
            target.parent.mkdir(parents=True, exist_ok=True)
            temporary.unlink(missing_ok=True)
            temporary.touch(exist_ok=False)
            yield temporary
            temporary.replace(target)
    except InputError as error:
        # Whatever wrote to the temporary file knew it by no other name.
        error.args = (str(error).replace(str(temporary), str(path)),)
        raise
    finally:
        with suppress(OSError):
            temporary.unlink()


class Guard:
    """Writes a command's outputs, and refuses to replace an input or a file that is not ours.

    A file is ours while its path and content match a fingerprint that was noted when we wrote it.
    The fingerprints are in the user's state folder; without them, no file is ours.

    Args:
        inputs: Files that are never replaced, not even with `overwrite`.
        overwrite: Replace other files, whoever wrote them.
        lock: As for `atomic_write`.
    """

    def __init__(
        self, inputs: Iterable[Path | None] = (), overwrite: bool = False, lock: Path | None = None
    ) -> None:
        self._inputs = {_identity(path) for path in inputs if path} - {None}
        self.overwrite, self._lock = overwrite, lock

    def check(self, *paths: Path) -> None:
        """Raises `InputError` if any of these may not be written. Call it before slow work."""
        for path in paths:
            check_writable(path)
            if (identity := _identity(path)) is None:
                continue
            if identity in self._inputs:
                raise InputError(f"{path}: is an input of this command; choose another output")
            if not self.overwrite and not is_remembered(path, content=path):
                raise InputError(
                    f"{path}: exists, and houghforest did not write it or it was edited since; "
                    "choose another output, or replace it with --overwrite"
                )

    @contextmanager
    def writing(self, path: Path, *, result: bool = True) -> Iterator[Path]:
        """`atomic_write`, with the check before and after the block, and the file noted as ours.

        A picture or video that is a `result` is marked, so that it is never taken for an input.
        """
        self.check(path)
        before = _identity(path)
        with atomic_write(path, self._lock) as temporary:
            yield temporary
            if result:
                mark_as_result(temporary)
            self.check(path)
            if _identity(path) not in (before, None):
                message = f"{path}: was written by another run meanwhile, and is now replaced"
                warnings.warn(message, InputWarning, stacklevel=3)
            remember(path, temporary)

    def write(self, path: Path, content: bytes) -> None:
        """Writes a whole file."""
        with self.writing(path) as temporary:
            temporary.write_bytes(content)


def remember(path: Path, content: Path | None = None) -> None:
    """Note that we put this content at `path`; or, without one, a file that keeps changing."""
    # With no ledger the file is merely not ours next time, which errs on the safe side.
    with suppress(OSError, sqlite3.Error), _ledger() as ledger:
        fingerprint = _fingerprint(path, content)
        row = ledger.execute("REPLACE INTO written VALUES (?)", [fingerprint]).lastrowid or 0
        ledger.execute("DELETE FROM written WHERE rowid < ?", [row - _REMEMBERED_FILES])


def is_remembered(path: Path, content: Path | None = None) -> bool:
    """Whether `remember` was told the same."""
    with suppress(OSError, sqlite3.Error), _ledger() as ledger:
        query = "SELECT 1 FROM written WHERE fingerprint = ?"
        return bool(ledger.execute(query, [_fingerprint(path, content)]).fetchone())
    return False


@contextmanager
def _ledger() -> Iterator[sqlite3.Connection]:
    file = user_state_path("houghforest", ensure_exists=True) / "written.sqlite"
    with closing(sqlite3.connect(file)) as ledger, ledger:
        ledger.execute("PRAGMA synchronous = OFF")
        ledger.execute("CREATE TABLE IF NOT EXISTS written (fingerprint BLOB UNIQUE)")
        yield ledger


def _fingerprint(path: Path, content: Path | None) -> bytes:
    digest = hashlib.sha256(b"any content")
    if content:
        with content.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256")
    digest.update(os.fsencode(path.resolve()))
    return digest.digest()[:16]


def _identity(path: Path) -> tuple[int, int] | None:
    """The same for every name, link and spelling of one file; `None` if there is no such file."""
    with suppress(OSError):
        status = path.stat()
        return status.st_dev, status.st_ino
    return None


def names_a_file(output: Path) -> bool:
    """Whether an output is meant as a file, and not as a folder such as `found.yolo`."""
    is_known = _DOCUMENT_NAME.search(output.name) or is_image(output) or is_video(output)
    return bool(is_known) and not os.path.isdir(output)  # noqa: PTH112 (never raises)


def check_writable(path: Path, *, folder: bool = False) -> None:
    """Raises `InputError` unless a file, or a folder of files, can be made at `path`."""
    try:
        existing = next(place for place in (path, *path.absolute().parents) if _exists(place))
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from error
    if existing == path and not folder:
        if not path.is_file():
            raise InputError(f"{path}: is a folder or a device, where a file name is needed")
    elif not existing.is_dir():
        raise InputError(f"{path}: cannot be written, because {existing} is not a folder")
    if not os.access(existing, os.W_OK):
        raise InputError(f"{path}: cannot be written: no permission to change {existing}")


def _exists(path: Path) -> bool:
    """Unlike `Path.exists`, it raises for a link that leads in a circle."""
    with suppress(FileNotFoundError, NotADirectoryError):
        return bool(path.stat())
    return False
