"""Finding the official weights, and making sure that they are those."""

import hashlib
import sys
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from safetensors.numpy import load_file

from houghforest.data.arrays import Floats
from houghforest.errors import InputError
from houghforest.io.output import check_writable
from houghforest.storage.schema import stored

FILE = "model.safetensors"


@stored("repository revision sha256 width megabytes")
class Release(NamedTuple):
    """One size of a network on huggingface.co. `width` is the length of its tokens."""

    repository: str
    revision: str
    sha256: str
    width: int
    megabytes: int

    def read(self, folder: Path | None = None) -> dict[str, Floats]:
        """The network's arrays, from `folder` or else downloaded once."""
        path = self._download() if folder is None else self._find(folder)
        try:
            if (found := _sha256(path)) != self.sha256 and folder is None:
                found = _sha256(path := self._download(again=True))
        except OSError as error:
            raise InputError(
                f"{path}: cannot read the weights of {self.repository}: {error.strerror}"
            ) from error
        if found != self.sha256:
            raise InputError(
                f"{path}: is damaged, or is not {FILE} of {self.repository} (its SHA-256 starts "
                f"{found[:12]}, not {self.sha256[:12]}); download that file from {self._page}"
            )
        return load_file(path)

    def seems_in(self, folder: Path) -> bool:
        """By the size of the file alone."""
        return self._fits(self._find(folder))

    @property
    def _page(self) -> str:
        return f"https://huggingface.co/{self.repository}"

    def _fits(self, path: Path) -> bool:
        return path.is_file() and round(path.stat().st_size / 1e6) == self.megabytes

    def _find(self, folder: Path) -> Path:
        """Every release's file has the same name, so any name will do, and so will a subfolder."""
        if not folder.is_dir():
            return folder
        files = [folder / FILE, *folder.glob("*.safetensors"), *folder.glob("*/*.safetensors")]
        return next(filter(self._fits, files), folder / FILE)

    def _download(self, again: bool = False) -> Path:
        from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

        try:
            check_writable(Path(constants.HF_HUB_CACHE), folder=True)
            place, lasting = None, "once"
        except InputError:
            place, lasting = _scratch().name, "for this run; set HF_HOME to a folder to keep it in"
        try:
            for known in () if again else (place, None):
                kept = try_to_load_from_cache(self.repository, FILE, known, self.revision)
                if isinstance(kept, str):
                    return Path(kept)
            print(
                f"Downloading {self.repository} ({self.megabytes} MB), {lasting}.", file=sys.stderr
            )
            return Path(
                hf_hub_download(
                    self.repository,
                    FILE,
                    revision=self.revision,
                    cache_dir=place,
                    force_download=again,
                )
            )
        except Exception as error:  # The client's errors have no common base.
            raise InputError(
                f"cannot download {FILE} from {self._page} ({type(error).__name__}). Connect to "
                "the network, or fetch that file elsewhere and name its folder with --weights, or "
                f"train with {_WITHOUT.get(self, '--features classic')}"
            ) from error


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def _scratch() -> TemporaryDirectory[str]:
    """It lasts as long as the process."""
    return TemporaryDirectory()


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
"""The sizes of DINOv2."""

SAM2_TINY = Release(
    "facebook/sam2.1-hiera-tiny",
    "de431c4043854a71d8101e17995dfe596bf101a5",
    "48c14467e5cf9e51870511feb72c89688e82dd74523142c0538b663e193ac2a7",
    width=256,
    megabytes=156,
)
RESNET18 = Release(
    "timm/resnet18.a1_in1k",
    "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    width=512,
    megabytes=47,
)
_WITHOUT = {BASE: "--backbone small", SAM2_TINY: "--effort fast", RESNET18: "--effort balanced"}
