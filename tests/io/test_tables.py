import csv
from dataclasses import replace

import numpy as np
import pytest

from houghforest.data import PixelSize
from houghforest.errors import InputError
from houghforest.io.output import Guard
from houghforest.io.tables import count_table, measure, object_table, parse_pixel_size


def rows(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


@pytest.fixture
def objects(scenes):
    return replace(scenes(1, objects=(3, 3))[0].objects, classes=("=1+1", "µ"))


def test_counts_include_zeros_and_names_stay_text(objects, tmp_path):
    with count_table(tmp_path / "a.csv", objects.classes, Guard()) as add:
        add("@a.png", objects)
        add("b.png", objects[:0])
    assert rows(tmp_path / "a.csv") == [
        {"image": "'@a.png", "'=1+1": "2", "µ": "1"},
        {"image": "b.png", "'=1+1": "0", "µ": "0"},
    ]


def test_images_with_and_without_a_unit_share_one_table(objects, tmp_path):
    image = np.zeros(objects.size[::-1])
    with object_table(tmp_path / "a.csv", Guard()) as add:
        add("a.tif", measure(image, objects[:1], PixelSize(2, 2, "µm")))
        add("b.png", measure(image, objects[:1]))
    scaled, plain = rows(tmp_path / "a.csv")
    area = objects.crops[0].area
    assert (scaled["area_px"], scaled["area"], scaled["unit"]) == (f"{area}", f"{4 * area}", "µm")
    assert (plain["area_px"], plain["area"], plain["class"]) == (f"{area}", "", "'=1+1")


def test_grey_and_colour_images_share_one_table_and_sums_are_exact(objects, tmp_path):
    grey = np.full(objects.size[::-1], 65535, np.uint16)
    with object_table(tmp_path / "a.csv", Guard()) as add:
        add("empty.png", measure(grey, objects[:0]))
        add("grey.png", measure(grey, objects[:1]))
        add("colour.png", measure(np.dstack([grey, grey, grey // 2]), objects[:1]))
    first, second = rows(tmp_path / "a.csv")
    assert first["band1_sum"] == str(65535 * objects.crops[0].area)
    assert (first["band3_mean"], second["band3_mean"]) == ("", "32767")


@pytest.mark.parametrize("text", ["0.65", "um", "0um", "-1um", "1,500um", "1e999m"])
def test_a_doubtful_pixel_size_is_refused(text):
    with pytest.raises(InputError, match="pixel size"):
        parse_pixel_size(text)
