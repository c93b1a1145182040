import json

import pytest
from PIL import Image

from houghforest.io import read_dataset
from houghforest.io.formats.labelme import document
from houghforest.io.inputs import ImageFile
from houghforest.io.results import Result
from houghforest.io.suggestions import as_suggestion


def saved_unchanged(labels):
    labels["shapes"].reverse()
    for shape in labels["shapes"]:
        shape.update(mask=None, points=[[x + 1e-9, y] for x, y in shape["points"]])


def moved(labels):
    labels["shapes"][0]["points"][0][0] += 0.4


EDITS = {
    "accepted": lambda labels: labels["flags"].update(accepted=True),
    "deleted": lambda labels: labels["shapes"].pop(),
    "renamed": lambda labels: labels["shapes"][0].update(label="other"),
    "moved": moved,
}


@pytest.fixture
def after(scenes, tmp_path):
    def read_after(edit):
        sample, path = scenes(1)[0], tmp_path / "a.json"
        image = ImageFile(tmp_path / "a.png", "a.png", "a")
        Image.fromarray(sample.read().pixels).save(image.path)
        labels = json.loads(as_suggestion(document(Result(image, sample.objects), path)))
        edit(labels)
        path.write_text(json.dumps(labels))
        return read_dataset(tmp_path)

    return read_after


def test_a_suggestion_that_was_only_saved_again_is_left_out_and_counted(after):
    dataset = after(saved_unchanged)
    assert len(dataset) == 0
    assert [problem[:2] for problem in dataset.problems] == [("unchecked suggestion", "a.png")]


@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_or_accepted_suggestion_counts_as_labels(after, edit):
    dataset = after(EDITS[edit])
    assert len(dataset) == 1 and not dataset.problems
    assert (dataset[0].objects.confidence == 1).all()
