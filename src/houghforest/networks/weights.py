"""Finding the official DINOv2 weights, and making sure that they are those."""

import hashlib
import sys
from pathlib import Path
from typing import NamedTuple

from safetensors.numpy import load_file

from houghforest.data.arrays import Floats
from houghforest.errors import InputError

FILE = "model.safetensors"


class Release(NamedTuple):
    """One size of the network on huggingface.co. `width` is the length of its tokens."""

    repository: str
    revision: str
    sha256: str
    width: int
    megabytes: int

    def read(self, folder: Path | None = None) -> dict[str, Floats]:
        """The network's arrays, from `folder` or else downloaded once."""
        path = self._download() if folder is None else _file(folder)
        try:
            with path.open("rb") as file:
                found = hashlib.file_digest(file, "sha256").hexdigest()
        except OSError as error:
            raise InputError(f"{path}: cannot read the DINOv2 weights: {error.strerror}") from error
        if found != self.sha256:
            raise InputError(
                f"{path}: is damaged, or is not {FILE} of {self.repository} (its SHA-256 starts "
                f"{found[:12]}, not {self.sha256[:12]}); download that file again"
            )
        return load_file(path)

    def seems_in(self, folder: Path) -> bool:
        """By the size of the file alone."""
        path = _file(folder)
        return path.is_file() and round(path.stat().st_size / 1e6) == self.megabytes

    def _download(self) -> Path:
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        kept = try_to_load_from_cache(self.repository, FILE, revision=self.revision)
        if isinstance(kept, str):
            return Path(kept)
        print(f"Downloading {self.repository} ({self.megabytes} MB), once.", file=sys.stderr)
        try:
            return Path(hf_hub_download(self.repository, FILE, revision=self.revision))
        except Exception as error:  # The client's errors have no common base.
            raise InputError(
                f"cannot download {FILE} from https://huggingface.co/{self.repository} "
                f"({type(error).__name__}). Connect to the network, or fetch that file elsewhere "
                "and name its folder with --weights, or train with "
                + ("--features classic" if self == SMALL else "--backbone small")
            ) from error


def _file(folder: Path) -> Path:
    return folder / FILE if folder.is_dir() else folder


SMALL = Release(
    "facebook/dinov2-with-registers-small",
    "0d9846e56b43a21fa46d7f3f5070f0506a5795a9",
    "78e7f952c5af83cf6da38f08ff52b062bbe00c1adf39c4c7e0361969f27abae7",
    width=384,
    megabytes=88,
)
BASE = Release(
    "facebook/dinov2-with-registers-base",
    "a1d738ccfa7ae170945f210395d99dde8adb1805",
    "7a6f7b3b9fa4b8732e707476a03cd6cdce210048582f21aafb7991c17d98e362",
    width=768,
    megabytes=346,
)
RELEASES = {"small": SMALL, "base": BASE}
