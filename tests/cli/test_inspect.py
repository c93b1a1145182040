import json

import numpy as np
import pytest
from PIL import Image

from houghforest.cli import main
from houghforest.cli.label_summary import describe_labels
from houghforest.errors import InputWarning
from houghforest.io import read_dataset
from houghforest.io.problems import warn_of_problems
from houghforest.report.pictures import class_colour

TABLE = """filename,class,xmin,ymin,xmax,ymax,difficult
a.png,[red]cat,10,20,40,50,0
a.png,[red]cat,90,20,140,60,1
a.png,_ignore_,0,0,5,5,0
gone.png,dog,1,1,5,5,0
lost.png,dog,1,1,5,5,0
"""


@pytest.fixture
def labels(tmp_path):
    Image.new("RGB", (100, 80)).save(tmp_path / "a.png")
    (tmp_path / "boxes.csv").write_text(TABLE)
    return tmp_path / "boxes.csv"


def test_json_counts_difficult_objects_and_those_of_absent_images(labels, capsys):
    assert main(["inspect", str(labels), "--json"]) == 0
    counts = json.loads(capsys.readouterr().out)
    assert (counts["images"], counts["objects"]) == (3, 4)
    assert counts["classes"] == {"[red]cat": 2, "dog": 2}
    assert counts["sizes"]["[red]cat"] == {"min": 20, "median": 25, "max": 30}
    assert [problem["file"] for problem in counts["problems"]] == ["a.png", "gone.png", "lost.png"]


def test_the_text_names_each_problems_file(labels, capsys):
    assert main(["inspect", str(labels.parent)]) == 0
    text = capsys.readouterr().out
    assert "clipped box (1)\n  a.png: [red]cat at 90, 20, 140, 60" in text
    assert "3 images (2 missing or unusable)" in text


def test_the_short_form_says_each_kind_once(labels):
    with pytest.warns(InputWarning) as said:
        warn_of_problems(describe_labels(read_dataset(labels), "Training on"))
    missing, clipped = (str(warning.message) for warning in said)
    assert missing.startswith("missing image (2), such as gone.png: not found")
    assert clipped.startswith("clipped box (1): a.png")


@pytest.mark.parametrize("with_image", [True, False])
def test_the_contact_sheet_shows_the_boxes(labels, with_image):
    if not with_image:
        labels.with_name("a.png").unlink()
    assert main(["inspect", str(labels), "-o", str(sheet := labels.with_name("sheet.png"))]) == 0
    assert (np.asarray(Image.open(sheet))[:-30] == class_colour(0)).all(2).sum() > 300


def test_the_contact_sheet_never_replaces_an_image(labels, capsys):
    assert main(["inspect", str(labels), "-o", str(labels.with_name("a.png")), "--overwrite"]) == 1
    assert "is an input" in capsys.readouterr().err
