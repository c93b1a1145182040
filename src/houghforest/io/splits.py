"""Which split a name, a file or a folder stands for."""

import os
import re
from functools import cache
from pathlib import Path

_SPLIT = re.compile(r"(?<![a-z])(train|val|test)(?:ing|id|idation)?(?![a-z])")
_FILLER = re.compile(
    r"(image|img|label|annotation|ann|instance|mask|box|bbox|roi|set|split|dataset|keypoint)e?s?"
    r"|data|dev|obj|person|coco|voc|yolo|cvat|via|export|json|csv|tsv|txt|xml|v"
)


def split_named(name: str) -> str:
    """The split that a name mentions, if it mentions exactly one."""
    splits = set(_SPLIT.findall(name.lower()))
    return splits.pop() if len(splits) == 1 else ""


class Splits:
    """Tells the splits of an export from files and folders that merely have such a word."""

    def __init__(self) -> None:
        self._at = cache(_split_at)

    def below(self, root: Path, path: Path) -> str:
        """The split of the innermost file or folder between `root` and `path` that is one."""
        depth = len(path.parts) - len(root.parts) if path.is_relative_to(root) else 0
        return next(filter(None, map(self._at, [path, *path.parents][:depth])), "")


def _split_at(path: Path) -> str:
    """`test_images` is a split. `drug_test` is one only beside the likes of `drug_train`."""
    split = split_named(path.name)
    if not split or not _telling_words(path.name):
        return split
    names = os.listdir(path.parent)  # noqa: PTH208
    others = {split_named(name) for name in names if _subject(name) == _subject(path.name)}
    return split if others - {"", split} else ""


def _subject(name: str) -> list[str]:
    """The first word before the split's that says what is in the images, if there is one."""
    return _telling_words(_SPLIT.split(name.lower())[0])[:1]


def _telling_words(name: str) -> list[str]:
    words = re.findall(r"[^\W\d_]+", _SPLIT.sub(" ", name.lower()))
    return [word for word in words if not _FILLER.fullmatch(word)]
