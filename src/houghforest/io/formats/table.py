"""CSV with a row for each box or dot. The columns are known by their headings."""

import csv
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from io import StringIO
from pathlib import Path
from typing import TextIO

from houghforest.io.builder import Builder
from houghforest.io.files import is_image, read_text, reading
from houghforest.io.results import Result, Run
from houghforest.io.sheet import DEFAULT_CLASS, Sheet, detect_fractions
from houghforest.io.splits import split_named

_BOX_PREFIX = re.compile("^(b?box|bbx|boundingbox)")
# In order of preference, and compared without case, spaces, punctuation or a unit in brackets.
_HEADINGS = {
    "image": "imagepath imgpath filepath path filename imagename imagefile imagefilename imgname "
    "imgfname imgfile fname image img file imageid photo frame",
    "class": "classname classlabel labelname categoryname label class category labels classes "
    "species name type classid categoryid labelid",
    "x0": "xmin minx x0 xtl left x topleftx",
    "y0": "ymin miny y0 ytl top y toplefty",
    "x1": "xmax maxx x2 xbr right bottomrightx",
    "y1": "ymax maxy y2 ybr bottom bottomrighty",
    "either x": "x1",
    "either y": "y1",
    "cx": "cx xc xcenter xcentre centerx centrex",
    "cy": "cy yc ycenter ycentre centery centrey",
    "w": "bboxwidth boxwidth bbxwidth boundingboxwidth w",
    "h": "bboxheight boxheight bbxheight boundingboxheight h",
    "width": "width",
    "height": "height",
    "image width": "imagewidth imgwidth imagew imgw",
    "image height": "imageheight imgheight imageh imgh",
    "confidence": "confidence score conf",
    "crowd": "iscrowd isgroupof difficult",
    "split": "split subset set",
}
_LAYOUTS = (("x0", "y0", "x1", "y1"), ("cx", "cy", "w", "h"), ("x0", "y0", "w", "h"))
_DOT_LAYOUTS = (("cx", "cy"), ("x0", "y0"))
_SIZE = ("image width", "image height")
_HEADLESS = {"image": 0, "x0": 1, "y0": 2, "x1": 3, "y1": 4, "class": 5}
_TITLE_ROWS = 20
_BLANK = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-")
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_TOTAL = re.compile(r"(?i)(grand |sub)?(totals?|sum)?:?|#.*")
_WHOLE = re.compile(r"^(\d+)[.,]0+$")  # pandas writes a class 1 so, in a column that has gaps.
_GROUPED = re.compile(r"-?[1-9]\d{0,2}(?:[.,]\d{3})+")

Rows = list[list[str]]


def as_text(cell: str) -> str:
    """A cell that a spreadsheet shows and does not run."""
    return "'" + cell if _FORMULA.match(cell) else cell


def parse(file: Path) -> Rows:
    """The trimmed cells of a table, split at whichever of comma, semicolon and tab it uses."""
    text = read_text(file)
    head = text[:20_000].splitlines()[:_TITLE_ROWS]

    def evidence(mark: str) -> tuple[int, int]:
        rows = [row for line in head for row in csv.reader([line], delimiter=mark)]
        return max((len(_columns(row)) for row in rows), default=0), sum(map(len, rows))

    lines = StringIO(text, newline="")
    rows = csv.reader(lines, delimiter=max(",;\t", key=evidence), skipinitialspace=True)
    return [[cell.strip() for cell in row] for row in rows]


def header(rows: Rows) -> tuple[int, dict[str, int]] | None:
    """The index of the first row of boxes and the column of each role, if this is such a table."""
    for index, row in enumerate(rows[:_TITLE_ROWS]):
        columns = _columns(row)
        # In DotDotGoose's table of counts, x and y say where a photograph was taken.
        are_counts = row[:2] == ["survey id", "image"] and "class" not in columns
        if "image" in columns and _layout(columns) and not are_counts:
            return index + 1, columns
    first = next((row for row in rows if any(row)), [])
    if len(first) == 6 and is_image(first[0]) and not first[5].replace(".", "").isdigit():
        return 0, _HEADLESS  # keras-retinanet's layout.
    return None


def _layout(columns: dict[str, int]) -> tuple[str, ...]:
    """The roles that place an object. A table that has a part of a box is not one of dots."""
    layouts = _LAYOUTS if columns.keys() & {"x1", "y1", "w", "h"} else _DOT_LAYOUTS
    return next((layout for layout in layouts if columns.keys() >= set(layout)), ())


def _columns(row: list[str]) -> dict[str, int]:
    headings = [re.sub(r"\(.*\)|\[.*\]|[\W_]", "", cell[:60].lower()) for cell in row]
    position = {
        name: index
        for index, heading in reversed(list(enumerate(headings)))
        for name in (heading, _BOX_PREFIX.sub("", heading))
    }
    columns = {
        role: found[0]
        for role, names in _HEADINGS.items()
        if (found := [position[name] for name in names.split() if name in position])
    }
    for axis in "xy":
        if (column := columns.pop(f"either {axis}", None)) is not None:
            columns.setdefault(f"{axis}1" if f"{axis}0" in columns else f"{axis}0", column)
    # `width` is the box's where nothing else gives its size, and the image's otherwise.
    for side, short in (("width", "w"), ("height", "h")):
        if (column := columns.pop(side, None)) is not None:
            sized = "x1" in columns or columns.get(short, column) != column
            columns.setdefault(f"image {side}" if sized else short, column)
    return columns


def read(builder: Builder, file: Path, rows: Rows) -> None:
    """Adds the images of one table. A row without a box marks an image without objects."""
    start, columns = header(rows) or (0, {})
    layout = _layout(columns)
    if "class" not in columns:
        builder.note("no class column", file.name, f"every object is read as {DEFAULT_CLASS!r}")
    records = {
        line: {role: row[i] if i < len(row) else "" for role, i in columns.items()}
        for line, row in enumerate(rows[start:], start + 1)
        if any(row) and not (start and row == rows[start - 1])
    }
    number = partial(_number, thousands=_thousands_mark(records.values(), layout))
    sheets: dict[tuple[str, str], Sheet] = {}
    sheet = None
    for line, record in records.items():
        if _is_remark(record, layout):
            builder.note("skipped row", file.name, f"line {line} names no image")
            is_object = record.get("class", DEFAULT_CLASS) and all(map(record.get, layout))
            if sheet and is_object and not record["image"]:  # As below a merged cell.
                sheet.unplaced.append(f"line {line} has an object and no image, and may be its")
            continue
        if (key := (record["image"], record.get("split", ""))) not in sheets:
            with reading(f"{file}: line {line}", "a row of labels"):
                width, height = (number(record.get(role, "")) for role in _SIZE)
                split = split_named(key[1]) or builder.split_of(file)
                image = _unescaped(record["image"])
                sheets[key] = builder.sheet(image, file, (width, height), split, file.stem)
        with (sheet := sheets[key]).reading(f"line {line}"):
            if start and any(map(str.isdigit, rows[line - 1][len(rows[start - 1]) :])):
                raise ValueError("it has more numbers than there are headings")
            _add(sheet, record, layout, number)
    detect_fractions(sheets.values())


def _is_remark(record: dict[str, str], layout: tuple[str, ...]) -> bool:
    """Whether a row is a total or a note, and not an image with or without a box."""
    if is_image(image := record["image"]):
        return False
    if _TOTAL.fullmatch(image):
        return True
    return not re.fullmatch(r"[\w./-]+", image) and not any(record[role] for role in layout)


def _add(
    sheet: Sheet,
    record: dict[str, str],
    layout: tuple[str, ...],
    number: Callable[[str], float | None],
) -> None:
    cells = [number(record[role]) for role in layout]
    values = [value for value in cells if value is not None]
    if not values and record.get("class", "").lower() in _BLANK:
        return
    if not (name := _WHOLE.sub(r"\1", _unescaped(record.get("class", DEFAULT_CLASS)))):
        sheet.note("object without a class", f"read as {DEFAULT_CLASS!r}")
    confidence = _number(record.get("confidence", ""))
    confidence = 1 if confidence is None else confidence
    crowd = record.get("crowd", "").lower() in ("1", "1.0", "true", "yes")
    if len(values) == 2 and values == cells[:2]:
        sheet.add_dots(name, values, confidence, crowd)
        return
    if len(values) < 4:
        raise ValueError(f"only {len(values)} of its {len(layout)} numbers are given")
    x, y, a, b = values
    if layout[0] == "cx":
        x, y = x - a / 2, y - b / 2
    box = (x, y, x + a, y + b) if layout[2] == "w" else (x, y, a, b)
    sheet.add_box(name, box, confidence, crowd)


def _unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _thousands_mark(records: Collection[dict[str, str]], layout: tuple[str, ...]) -> str:
    """Which of `,` and `.` is not the decimal mark, as the table's numbers together show."""
    for side in (record.get(role, "") for record in records for role in _SIZE):
        if _GROUPED.fullmatch(side) and not side.endswith("000"):
            return side[-4]  # An image's size is a whole number.
    cells = (record.get(role, "") for record in records for role in (*layout, *_SIZE))
    numbers = [cell for cell in cells if cell[-1:].isdigit()]
    marked = [cell for cell in numbers if "," in cell or "." in cell]
    telling = [c for c in marked if not _GROUPED.fullmatch(c) or ("," in c and "." in c)]
    # `1,250` beside plain numbers that are all below a thousand can be read either way.
    plain_digits = max((len(cell) for cell in numbers if cell.isdigit()), default=0)
    # No image is 100,000 pixels wide, so `125.500` is a decimal.
    if marked and not telling and 0 < plain_digits < 4 and max(map(len, marked)) < 7:
        raise ValueError(
            f"{marked[0]} could be a decimal or have a thousands separator; save the numbers "
            "without separators, or with more or fewer than three decimals"
        )
    decimal_marks = {max(",.", key=cell.rfind) for cell in telling or marked}
    return "" if len(decimal_marks) != 1 else ",.".replace(decimal_marks.pop(), "")


def _number(cell: str, thousands: str = "") -> float | None:
    if cell.lower() in _BLANK:
        return None
    cell = unicodedata.normalize("NFKC", cell)
    digits = "".join(cell.removesuffix("px").split()).replace("\u2212", "-").replace("'", "")
    try:
        return float(digits.replace(thousands, "").replace(",", "."))
    except ValueError:
        raise ValueError(f"{cell!r} is not a number") from None


@contextmanager
def writing(file: TextIO, run: Run) -> Iterator[Callable[[Result], None]]:
    """Gives `write(result)`. An image without objects gets a row without a box."""
    table = csv.writer(file)
    if run.points:
        sides, place = ["image_width", "image_height"], ["x", "y"]
    else:
        sides, place = ["width", "height"], ["xmin", "ymin", "xmax", "ymax"]
    place += ["confidence", *["track"] * run.tracked]
    table.writerow(["filename", *sides, "class", *place, "scale", "unfamiliar"])

    def write(result: Result) -> None:
        image, is_dot = [as_text(result.image.name), *result.found.size], result.found.is_dot
        rows = []
        for i, (name, box, score) in enumerate(result.rows()):
            corners = [*box[:2], *["", ""] * (not run.points)] if is_dot[i] else box
            track = [result.tracks[i] if result.tracks else ""] * run.tracked
            rows.append([*image, as_text(name), *corners, score, *track])
        facts = result.circumstances()
        remarks = facts.get("scale", ""), int(facts["unfamiliar"]) if "unfamiliar" in facts else ""
        table.writerows([*row, *remarks] for row in rows or [image + [""] * (len(place) + 1)])

    yield write
