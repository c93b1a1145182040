"""Finding the image that a label file means, although paths in exports are seldom right."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from houghforest.io.files import is_image, walk

IMAGE_FOLDERS = ("images", "jpegimages", "image", "imgs", "img")
MASK_FOLDERS = ("masks", "mask", "labels", "instances", "segmentationobject")
MASK_AFFIX = re.compile(r"(?i)^masks?(?![a-z])[-_ ]?|[-_ .](cp_)?(masks?|labels?|seg|instances)$")

_SPLIT = re.compile(r"(?<![a-z])(train|val|test)(?:ing|id|idation)?(?![a-z])")
_DEEPEST = 8
_NOT_IMAGES = (*MASK_FOLDERS, "segmentationclass", "depth")
_Listing = dict[str, list[Path]]


def split_named(*names: str) -> str:
    """The split that the last of these file or folder names to mention exactly one speaks of."""
    for name in reversed(names):
        if len(splits := set(_SPLIT.findall(name.lower()))) == 1:
            return splits.pop()
    return ""


def plain(name: str) -> str:
    """A file name without the differences that Windows and macOS do not keep."""
    return unicodedata.normalize("NFC", name).casefold()


def stem(name: str) -> str:
    """A file name without its image suffix, if it has one."""
    return name.rpartition(".")[0] if is_image(name) else name


def mask_folder(file: Path) -> Path | None:
    """The folder of label images that a file lies in, or in a split of."""
    return next((f for f in file.absolute().parents[:2] if plain(f.name) in MASK_FOLDERS), None)


def is_mask(file: Path) -> bool:
    """Whether an image's name or folder says that it is a label image."""
    named = MASK_AFFIX.search(file.stem) and file.suffix.lower() not in (".jpg", ".jpeg")
    return is_image(file) and bool(named or mask_folder(file))


class ImageLookup:
    """Looks in the folder that the user named, or else around the label file."""

    def __init__(self, images: Path | None) -> None:
        self._images = images
        # Each folder is listed once, so the cost of an image does not grow with the folder.
        self._files = cache(_files)
        self._folders = cache(_folders)
        self._searches = cache(self._searches_for)

    def find(self, reference: str, near: Path, hint: str = "") -> Path | None:
        """The image that `reference` means in a label file in the folder `near`.

        `hint` is the name of the label file or its subset, which may be the images' folder too.
        """
        folder, _, name = reference.rpartition("/")
        searches = self._searches(folder, near, hint)
        for key in (plain(name), plain(stem(name)) + ".*"):
            for search in searches:
                if paths := search().get(key):
                    exact = [path for path in paths if name in (path.name, path.stem)] or paths
                    if len({path.parent for path in exact}) == 1:
                        return exact[0]
        return None

    def only_image(self, near: Path) -> Path | None:
        """The image beside a label file, if there is exactly one."""
        listing = self._files(self._images or near, 0, "")
        paths = {path for paths in listing.values() for path in paths}
        return paths.pop() if len(paths) == 1 else None

    def places(self, near: Path) -> str:
        """Where `find` looks, for a message."""
        if self._images:
            return f"{self._images} and its folders"
        return (
            f"{near}, its folders and its parent, and in images/ and JPEGImages/ there; "
            "name the right folder with --images"
        )

    def _searches_for(self, folder: str, near: Path, hint: str) -> list[Callable[[], _Listing]]:
        """The folders to look in, likeliest first. None is listed before it is needed."""
        roots = [self._images] if self._images else self._roots(near)
        split = split_named(near.name, hint, *folder.split("/")[-2:])
        bases = [sub for root in roots for sub in self._named_after(root, hint, split)]
        parts = [part for part in folder.split("/") if part][-16:]
        tails = ["/".join(parts[start:]) for start in range(len(parts))]
        places = [base / tail for tail in tails for base in roots + bases]
        places = [Path(os.path.realpath(p)) if ".." in p.parts else p for p in places]
        if folder.startswith("/") or folder[1:3] == ":/":
            # An export that was copied means its own images, though the originals still exist.
            places += [*bases, *roots, Path(folder)]
        else:
            places += [*roots[:1], *bases, *roots[1:]]
        deep = [root for root in roots if self._images or plain(root.name) in IMAGE_FOLDERS]
        searches = [(place, 0, "") for place in dict.fromkeys(places) if os.path.isdir(place)]  # noqa: PTH112
        searches += [(root, _DEEPEST, split) for root in deep]
        searches += [] if self._images else [(near, 1, split)]
        return [cache(partial(self._files, *search)) for search in searches]

    def _roots(self, near: Path) -> list[Path]:
        near = Path(os.path.abspath(near))  # noqa: PTH100 (resolving links would leave the export)
        roots = [near, *self._image_folders(near)]
        for above in (near, *near.parents):
            if plain(above.name) in ("labels", "annotations"):
                twins = [f / near.relative_to(above) for f in self._image_folders(above.parent)]
                roots += twins
                break
        return [*roots, *self._image_folders(near.parent), near.parent]

    def _image_folders(self, folder: Path) -> list[Path]:
        return [sub for sub in self._folders(folder) if plain(sub.name) in IMAGE_FOLDERS]

    def _named_after(self, root: Path, hint: str, split: str) -> list[Path]:
        """Folders such as `train2017` for `instances_train2017.json`, and their image folders."""
        folders = self._folders(root)
        named = [sub for sub in folders if f"_{plain(hint)}".endswith(f"_{plain(sub.name)}")]
        named = named or [sub for sub in folders if _is_split_folder(sub.name, split)]
        return [place for sub in named for place in (sub, *self._image_folders(sub))]


def _is_split_folder(name: str, split: str) -> bool:
    found = _SPLIT.fullmatch(re.sub(r"images|[\W\d_]", "", name.lower()))
    return bool(found and found[1] == split)


def _folders(folder: Path) -> list[Path]:
    try:
        return sorted(Path(entry.path) for entry in os.scandir(folder) if entry.is_dir())
    except (OSError, ValueError):
        return []


def _files(folder: Path, depth: int, split: str) -> _Listing:
    """The images of a folder, under their names and under `stem.*`, but for other splits' own."""
    listing = defaultdict(list)
    for path in walk(folder, depth):
        between = path.parts[len(folder.parts) : -1]
        foreign = any(plain(name) in _NOT_IMAGES for name in between)
        if (
            is_image(path.name)
            and not foreign
            and (not split or split_named(*between) in ("", split))
        ):
            listing[plain(path.name)].append(path)
            for short in {path.stem, path.stem.removesuffix(".ome")}:
                listing[plain(short) + ".*"].append(path)
    return dict(listing)
