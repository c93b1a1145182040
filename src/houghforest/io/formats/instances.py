"""Label images with a number for each object and 0 elsewhere: StarDist, Cellpose and VOC."""

import json
import re
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo
from scipy import ndimage
from skimage.measure import label as label_patches

from houghforest.data import Crop, Problem
from houghforest.data.arrays import Ints
from houghforest.errors import InputError
from houghforest.io.builder import Builder
from houghforest.io.files import read_lines
from houghforest.io.images import read_values
from houghforest.io.lookup import MASK_AFFIX, mask_folder
from houghforest.io.pictures import png_text
from houghforest.io.results import Result, Run
from houghforest.io.sheet import DEFAULT_CLASS, Sheet

_OBJECTS_KEY = "houghforest objects"
_VOC_VOID = 255
_WHITE = (255, 65535)
# One number in more pieces than this is more likely a class than an object.
_MANY_PIECES = 8
_NEARLY_ALL = 0.95
# VOC draws a void band of 5 pixels around objects. Wider void covers objects that are not outlined.
_WIDER_THAN_A_BAND = np.ones((15, 15))


def read(builder: Builder, file: Path, _: object = None) -> None:
    """Adds the image that one label image belongs to."""
    if file.suffix.lower() in (".jpg", ".jpeg"):
        raise ValueError("JPEG blurs the numbers of a label image; save it as PNG or TIFF")
    values = read_values(file, "a label image")
    sheet = _sheet(builder, file, values.shape[::-1])
    described = json.loads(png_text(file).get(_OBJECTS_KEY, "[]"))
    classes = _voc_classes(file, values)
    if classes:
        wide = ndimage.binary_opening(values == _VOC_VOID, _WIDER_THAN_A_BAND)
        for rows, columns in ndimage.find_objects(ndimage.label(wide)[0]):
            sheet.ignore.append((columns.start, rows.start, columns.stop, rows.stop))
        values = np.where(values == _VOC_VOID, 0, values)
    numbers, labels = _numbered(values)
    if not (described or classes):
        numbers, labels = _checked(sheet, values, numbers, labels)
    windows = ndimage.find_objects(labels)
    for label, (number, window) in enumerate(zip(numbers, windows, strict=True), 1):
        crop = Crop(window[1].start, window[0].start, labels[window] == label)
        name, confidence = described[number - 1] if number <= len(described) else (DEFAULT_CLASS, 1)
        if classes:
            class_map, names = classes
            name = names[np.bincount(class_map[window][crop.pixels]).argmax()]
        sheet.add_mask(str(name), crop, confidence)


def _checked(sheet: Sheet, values: Ints, numbers: Ints, labels: Ints) -> tuple[Ints, Ints]:
    """`numbers` and `labels` once more, for an image in which a number may not be one object."""
    patches = label_patches(labels, connectivity=2)
    owners = np.zeros(patches.max() + 1, int)
    owners[patches] = labels
    pieces = np.bincount(owners, minlength=len(numbers) + 1)[1:]
    scattered = pieces > _MANY_PIECES
    if cause := _why_not_objects(values, numbers, pieces):
        sheet.fault = Problem("unusable label image", sheet.name, f"{sheet.file.name} {cause}")
        return numbers[:0], np.zeros_like(labels)
    if len(numbers) == 1 and (values.dtype.itemsize == 1 or numbers[0] in _WHITE or scattered[0]):
        sheet.note("binary mask", "each separate patch is read as one object")
        return np.arange(1, pieces[0] + 1), patches
    for number, count in zip(numbers[scattered], pieces[scattered], strict=True):
        sheet.note("object in many pieces", f"number {number} has {count}; is it a class?")
    return numbers, labels


def _why_not_objects(values: Ints, numbers: Ints, pieces: Ints) -> str:
    border = np.concatenate([values[0], values[-1], values[:, 0], values[:, -1]])
    if (usual := np.median(border)) and np.mean(border == usual) > _NEARLY_ALL:
        return f"has the value {usual:g} around its edge; the background must be 0"
    if len(numbers) > 1 and np.mean(pieces > _MANY_PIECES) > 0.5:
        return (
            "has most of its numbers in many pieces, as a map of classes or a blurred mask has; "
            "give each object a number of its own, in 16 bits"
        )
    if len(numbers) > _NEARLY_ALL * 255 and numbers[-1] == 255 and pieces.max() > 1:
        return (
            f"has {pieces.sum():,} patches, and 8 bits can number only 255 objects; "
            "export it again with 16 bits"
        )
    return ""


def _sheet(builder: Builder, file: Path, size: tuple[int, ...]) -> Sheet:
    bare = MASK_AFFIX.sub("", file.stem)
    renamed = [re.sub("(?i)masks?|labels?", word, file.stem) for word in ("img", "image")]
    names = [name for name in (bare, f"{bare}_img", *renamed) if name and name != file.stem]
    if folder := mask_folder(file):
        inner = file.absolute().parent.relative_to(folder)
        names = [(inner / name).as_posix() for name in (file.stem, *names)]
    names = names or [f"the image of {file.name}"]
    return builder.own_sheet(names, file, (size[0], size[1]), near=folder and folder.parent)


def _numbered(values: Ints) -> tuple[Ints, Ints]:
    """The objects' numbers, and the image renumbered from 1 without gaps."""
    inside = values != 0
    numbers, renumbered = np.unique(values[inside], return_inverse=True)
    if not np.all((numbers > 0) & (numbers == np.round(numbers.astype(float)))):
        raise ValueError("a label image holds whole numbers from 0 up, and this one does not")
    labels = np.zeros(values.shape, np.int32)
    labels[inside] = renumbered + 1
    return numbers.astype(np.int64), labels


def _voc_classes(file: Path, objects: Ints) -> tuple[Ints, list[str]] | None:
    """The class of each pixel and the classes' names, if the file lies in a VOC layout."""
    root = file.absolute().parent.parent
    twin = root / "SegmentationClass" / file.name
    if file.absolute().parent.name != "SegmentationObject":
        return None
    if not twin.is_file():
        return np.zeros(objects.shape, np.uint8), [DEFAULT_CLASS]
    values = read_values(twin, "a label image")
    if values.shape != objects.shape:
        raise InputError(f"{twin}: is not of the same size as {file}")
    names: list[str] = []
    if (listed := root / "class_names.txt").is_file():
        names = read_lines(listed)
    return values, [*names, *map(str, range(len(names), int(values.max()) + 1))]


def encode(result: Result, path: Path, run: Run) -> bytes:
    """A 16-bit PNG, numbered from 1 in the order of the results, with the classes in its text."""
    found, content, text = result.found, BytesIO(), PngInfo()
    if len(found) > np.iinfo(np.uint16).max:
        raise InputError(f"{path}: a label image holds 65,535 objects, and there are {len(found)}")
    labels = np.zeros(found.size[::-1], np.uint16)
    for index, crop in reversed(list(enumerate(found.crops))):
        if crop is None:
            raise InputError(f"{path}: a label image needs outlines; predict with --masks")
        labels[crop.window][crop.pixels] = index + 1
    described = [(name, confidence) for name, _, confidence in result.rows()]
    text.add_text(_OBJECTS_KEY, json.dumps(described))
    Image.fromarray(labels).save(content, "PNG", pnginfo=text)
    return content.getvalue()
