"""Each file under an input is to be searched, is known to be no picture, or is left out by name."""

import glob
import os
import re
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from houghforest.errors import InputError
from houghforest.io.files import SAMPLE_FOLDER, is_image, is_video, natural_order
from houghforest.io.images import read_header
from houghforest.io.lookup import MASK_AFFIX, plain
from houghforest.io.provenance import is_result

_WILDCARD = re.compile(r"[*?[]")
_MAP_FOLDERS = ("depth", "labels", "masks")
_HIDDEN = (".", "@eaDir", "$RECYCLE.BIN")
_COPIES = "copies that were made for checking; `count` still reads their labels"
# What macOS and git keep for themselves, and our own temporary files.
_HOUSEKEEPING = re.compile(r"\._.*|__MACOSX|\.DS_Store|\.git.*|\.\w+\.part\b.*")
_NO_PICTURE = re.compile(
    r"""\.( (geo)?jsonl? | [ct]sv | xml | ya?ml | toml | txt | md | log | ini | cfg | names | html?
    | xlsx? | ods | roi | py | ipynb | r | m | sh | ijm | groovy | wav | mp3 | flac | srt | aae
    | xmp | prj | [tjp][fg]w | wld | ovr | msk | sh[px] | dbf | cpg | qg[sz] | qpproj | qpdata | db
    | sqlite | safetensors | onnx | pth? | cache | journal(-wal)? )$ | ^(README|LICENSE)$""",
    re.IGNORECASE | re.VERBOSE,
)


class Listing:
    """What one file, folder or pattern stands for.

    Attributes:
        files: Those to search, in order. One that is named outright need not exist.
        left_out: Those that are not meant to be searched, with the reason and the remedy.
        failed: Those that may be or hold pictures and cannot be searched, with the cause.
    """

    def __init__(self, given: Path, videos: bool) -> None:
        self.left_out: dict[Path, str] = {}
        self.failed: dict[Path, str] = {}
        self._videos, self._visited = videos, set[Path]()
        found: Iterable[Path] = [given]
        if os.path.isdir(given):  # noqa: PTH112 (never raises)
            found = self._in_folder(given)
        elif _WILDCARD.search(str(given)) and not os.path.lexists(given):
            found = self._matching(given)
        files = sorted(set(found), key=natural_order)
        self.left_out |= dict.fromkeys(
            _maps_among(files), "the labels or depth of another image; to search one, name it"
        )
        self.left_out |= {
            file: _COPIES if SAMPLE_FOLDER in file.parts else "houghforest's own results"
            for file in filter(is_result, files)
        }
        self.files = [file for file in files if file not in self.left_out]

    def _matching(self, pattern: Path) -> Iterator[Path]:
        # A pattern takes a folder that it cannot list for an empty one.
        for step in (pattern, *pattern.parents):
            if _WILDCARD.search(step.name):
                for folder in _matches(f"{step if step.name == '**' else step.parent}/"):
                    self._entries(folder)
        for match in _matches(str(pattern)):
            yield from self._at(match)

    def _in_folder(self, folder: Path) -> Iterator[Path]:
        if (real := folder.resolve()) not in self._visited:
            self._visited.add(real)
            for path in self._entries(folder):
                yield from self._at(path, hidden=path.name.startswith(_HIDDEN))

    def _entries(self, folder: Path) -> list[Path]:
        try:
            return sorted(folder.iterdir())
        except OSError as error:
            self.failed[folder] = f"cannot be listed, so it is not searched: {error.strerror}"
            return []

    def _at(self, path: Path, hidden: bool = False) -> Iterator[Path]:
        is_folder = os.path.isdir(path)  # noqa: PTH112 (never raises)
        if _HOUSEKEEPING.fullmatch(path.name) or (_NO_PICTURE.search(path.name) and not is_folder):
            return
        if hidden:
            self.left_out[path] = "hidden; to search one, name it"
        elif is_folder:
            yield from self._in_folder(path)
        elif cause := _unreachable(path):
            self.failed[path] = cause
        elif is_image(path) or (is_video(path) and self._videos):
            yield path
        elif is_video(path):
            self.left_out[path] = "video; save its frames as images"
        elif _holds_a_picture(path):
            # It may as well be a backup of another image, which must not count twice.
            self.failed[path] = "holds a picture, but is not named like one; rename it, or name it"
        else:
            kind = path.suffix.lower() or "no suffix"
            self.left_out[path] = f"of an unknown kind ({kind}); save any picture as TIFF or PNG"


def _matches(pattern: str) -> list[Path]:
    return sorted(map(Path, glob.glob(pattern, recursive=True)))  # noqa: PTH207 (may be absolute)


def _unreachable(path: Path) -> str | None:
    try:
        return None if stat.S_ISREG(path.stat().st_mode) else "is a pipe or a device, and no file"
    except OSError as error:
        if os.path.islink(path):  # noqa: PTH114 (never raises)
            return f"is a broken link to {path.readlink()}; mend it or remove it"
        return f"cannot be read: {error.strerror}"


def _holds_a_picture(path: Path) -> bool:
    try:
        return bool(read_header(path))
    except InputError:
        return False


def _maps_among(files: list[Path]) -> Iterator[Path]:
    """The label images and depth maps whose own image is among the files too.

    They are `a_masks.png` and the like for `a.*`, and `masks/a.*` and the like for `images/a.*`.
    """
    stems = {plain(file.stem) for file in files}
    places = {plain(str(file.parent / file.stem)) for file in files}
    for file in files:
        bare = MASK_AFFIX.sub("", file.stem)
        is_named = bare != file.stem and file.suffix.lower() not in (".jpg", ".jpeg")
        twins = (
            plain(str(folder.with_name("images") / file.parent.relative_to(folder) / bare))
            for folder in file.parents
            if plain(folder.name) in _MAP_FOLDERS
        )
        if (is_named and plain(bare) in stems) or not places.isdisjoint(twins):
            yield file
