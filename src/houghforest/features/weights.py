"""Finding the official DINOv2 weights, and making sure that they are those."""

import hashlib
import sys
from pathlib import Path

from safetensors.numpy import load_file

from houghforest.data.arrays import Floats
from houghforest.errors import InputError

REPOSITORY = "facebook/dinov2-with-registers-small"
REVISION = "0d9846e56b43a21fa46d7f3f5070f0506a5795a9"
SHA256 = "78e7f952c5af83cf6da38f08ff52b062bbe00c1adf39c4c7e0361969f27abae7"
FILE = "model.safetensors"


def read_weights(folder: Path | None = None) -> dict[str, Floats]:
    """The network's arrays, from `folder` or else from huggingface.co, downloaded once."""
    path = _download() if folder is None else folder / FILE if folder.is_dir() else folder
    try:
        with path.open("rb") as file:
            found = hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{path}: cannot read the DINOv2 weights: {error.strerror}") from error
    if found != SHA256:
        raise InputError(
            f"{path}: is damaged, or is not {FILE} of {REPOSITORY} (its SHA-256 starts "
            f"{found[:12]}, not {SHA256[:12]}); delete it and download it again"
        )
    return load_file(path)


def _download() -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(kept := try_to_load_from_cache(REPOSITORY, FILE, revision=REVISION), str):
        return Path(kept)
    print(f"Downloading {REPOSITORY} (88 MB), once.", file=sys.stderr)
    try:
        return Path(hf_hub_download(REPOSITORY, FILE, revision=REVISION))
    except Exception as error:  # The client's errors have no common base.
        raise InputError(
            f"cannot download {FILE} from https://huggingface.co/{REPOSITORY} "
            f"({type(error).__name__}). Connect to the network, or fetch that file elsewhere and "
            "name its folder with --weights, or train with --features classic"
        ) from error
