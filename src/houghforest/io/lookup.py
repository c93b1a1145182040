"""Finding the image that a label file means, although paths in exports are seldom right."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from urllib.parse import unquote

from houghforest.io.files import is_image, walk
from houghforest.io.splits import Splits, split_named

IMAGE_FOLDERS = ("images", "jpegimages", "image", "imgs", "img")
MASK_FOLDERS = ("masks", "mask", "labels", "instances", "segmentationobject")
MASK_AFFIX = re.compile(r"(?i)^masks?(?![a-z])[-_ ]?|[-_ .](cp_)?(masks?|labels?|seg|instances)$")

# Label Studio puts eight random hexadecimal digits before an upload's name. A date is not those.
_UPLOAD_PREFIX = re.compile(r"^(?!(19|20)\d\d[01]\d[0-3]\d)[0-9a-f]{8}(-|__)")
_DEEPEST = 32
_NOT_IMAGES = (*MASK_FOLDERS, "segmentationclass", "depth")
_Listing = dict[str, list[Path]]


def plain(name: str) -> str:
    """A file name without the differences that Windows, macOS and spreadsheets do not keep."""
    return unicodedata.normalize("NFKC", name).casefold()


def stem(name: str) -> str:
    """A file name without its image suffix, if it has one."""
    return name.rpartition(".")[0] if is_image(name) else name


def is_absolute(reference: str) -> bool:
    """Whether a path with forward slashes is absolute on any system."""
    return reference.startswith("/") or reference[1:3] == ":/"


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
        self._files = cache(partial(_files, Splits()))
        self._folders = cache(_folders)
        self._searches = cache(self._searches_for)

    def find(self, reference: str, near: Path, hint: str = "") -> Path | None:
        """The image that `reference` means in a label file in the folder `near`.

        `hint` is the name of the label file or its subset, which may be the images' folder too.
        """
        folder, _, name = reference.rpartition("/")
        searches = self._searches(folder, near, hint)
        keys = [plain(name), plain(stem(name)) + ".*"]
        if (original := _UPLOAD_PREFIX.sub("", unquote(stem(name)))) != stem(name):
            keys += [plain(original) + ".*", _as_uploaded(original)]
        for key in keys:
            for search in searches:
                if paths := search().get(key):
                    exact = [path for path in paths if name in (path.name, path.stem)] or paths
                    if len({(path.parent, path.stem) for path in exact}) == 1:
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
        parts = [part for part in folder.split("/") if part][-16:]
        split = next(filter(None, map(split_named, [*parts[:-3:-1], hint, near.name])), "")
        bases = [sub for root in roots for sub in self._named_after(root, hint, split)]
        original = [Path(folder)] if is_absolute(folder) else []
        for start in range(len(parts)):
            places = [base.joinpath(*parts[start:]) for base in roots + bases]
            places = [Path(os.path.realpath(p)) if ".." in p.parts else p for p in places]
            # Where the named folder is at hand, a file of that name in another is another image.
            if places := [place for place in places if self._files(place, 0, "")]:
                deep = places[:1] if self._is_image_folder(places[0]) else []
                # An export that was copied means its own images, though the originals still exist.
                return self._in(places + original, 0, "") + self._in(deep, _DEEPEST, split)
        places = [*bases, *roots, *original] if original else [*roots[:1], *bases, *roots[1:]]
        own = [base for base in bases if self._files(base, 0, "")]
        deep = own or [root for root in roots if self._is_image_folder(root)]
        nearby = [] if self._images or own else [near]
        return (
            self._in(places, 0, "") + self._in(deep, _DEEPEST, split) + self._in(nearby, 1, split)
        )

    def _in(self, places: list[Path], depth: int, split: str) -> list[Callable[[], _Listing]]:
        return [cache(partial(self._files, place, depth, split)) for place in dict.fromkeys(places)]

    def _is_image_folder(self, folder: Path) -> bool:
        return folder == self._images or plain(folder.name) in IMAGE_FOLDERS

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
    word = re.sub(r"images|[\W\d_]", "", name.lower())
    return bool(split) and split_named(word) == split


def _as_uploaded(stem: str) -> str:
    """What Django, and so Label Studio, makes of a file's name."""
    return re.sub(r"[^-\w.]", "", plain(stem).replace(" ", "_")) + ".uploaded"


def _folders(folder: Path) -> list[Path]:
    try:
        return sorted(Path(entry.path) for entry in os.scandir(folder) if entry.is_dir())
    except (OSError, ValueError):
        return []


def _files(splits: Splits, folder: Path, depth: int, split: str) -> _Listing:
    """The images of a folder, under their names and under `stem.*`, but for other splits' own."""
    listing = defaultdict(list)
    for path in walk(folder, depth) if os.path.isdir(folder) else ():  # noqa: PTH112
        between = path.parts[len(folder.parts) : -1]
        foreign = any(plain(name) in _NOT_IMAGES for name in between)
        if (
            is_image(path.name)
            and not foreign
            and (not split or splits.below(folder, path.parent) in ("", split))
        ):
            listing[plain(path.name)].append(path)
            for short in {path.stem, path.stem.removesuffix(".ome")}:
                listing[plain(short) + ".*"].append(path)
            listing[_as_uploaded(path.stem)].append(path)
    return dict(listing)
