import os
import warnings
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from houghforest.errors import InputError
from houghforest.io.inputs import find_images
from houghforest.io.output import Guard
from houghforest.io.provenance import COMMENT, is_result


@pytest.fixture
def files(export, monkeypatch):
    """`files(names)` makes empty files in the working folder."""
    return lambda names: monkeypatch.chdir(export(dict.fromkeys(names.split(), b"")))


def account(*inputs):
    """The paths to search, the warnings and the errors."""
    errors = []
    with warnings.catch_warnings(record=True, action="always") as warned:
        images = find_images(inputs, errors.append)
    return [str(i.path) for i in images], [str(w.message) for w in warned], list(map(str, errors))


def test_images_come_once_in_natural_order_and_other_known_files_in_silence(files):
    files("a/10.jpg a/2.JPG a/._2.jpg a/2.json a/2.tfw __MACOSX/2.jpg .git/x.png .DS_Store README")
    Path("link").symlink_to("a")
    Path("a/loop").symlink_to("..")
    assert account(".", "a/*", "link/10.jpg") == (["a/2.JPG", "a/10.jpg"], [], [])


def test_inputs_with_one_name_get_distinct_stems(files):
    files("a/1.jpg b/1.jpg b/1.png b/[x].png")
    images = find_images(["a", "b/1.*", "b/[x].png"])
    assert [image.stem for image in images] == ["a/1", "b/1.jpg", "b/1.png", "b/[x]"]


def test_a_pattern_stands_for_the_folders_that_it_matches_too(files):
    files("day1/a.jpg day2.txt/b.jpg day3.png night/c.jpg")
    assert account("day*") == (["day1/a.jpg", "day2.txt/b.jpg", "day3.png"], [], [])


def test_a_pattern_without_images_is_named(tmp_path):
    with pytest.raises(InputError, match=r"\*\.jpg: no images"):
        find_images([tmp_path / "*.jpg"])


@pytest.mark.parametrize("given", [".", "*"])
@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("depth/day/a.png", "labels or depth"),
        ("masks/day/a_mask.jpg", "labels or depth"),
        ("images/day/a_masks.png", "labels or depth"),
        ("images/.a.jpg", "hidden"),
        ("images/a.mp4", "video"),
        ("images/a.xyz", "unknown kind (.xyz)"),
    ],
)
def test_what_is_left_out_is_named_unless_it_is_given_too(files, given, name, reason):
    files(f"images/day/a.jpg {name}")
    found, (warning,), errors = account(given)
    assert (found, errors) == (["images/day/a.jpg"], [])
    assert warning.startswith(f"{name}: left out") and reason in warning
    assert account(given, name) == (["images/day/a.jpg", name], [], [])


def test_a_photograph_is_searched_whatever_its_folder_is_called(files):
    files(names := "depth/c.png face_mask.png images/a.jpg labels/b.jpg masks/x/a.png")
    assert account(".") == (names.split(), [], [])


@pytest.mark.parametrize("given", [".", "*", "**/*"])
def test_what_may_hold_pictures_and_cannot_be_searched_is_an_error(files, monkeypatch, given):
    files("a.jpg")
    Path("locked").mkdir()
    Path("gone").symlink_to("nowhere")
    Image.new("L", (4, 4)).save("scan", "PNG")
    os.mkfifo("pipe.jpg")
    iterdir = Path.iterdir

    def unless_locked(folder):  # Permissions would not stop the root user.
        if folder.name == "locked":
            raise PermissionError(13, "Permission denied")
        return iterdir(folder)

    monkeypatch.setattr(Path, "iterdir", unless_locked)
    found, warned, errors = account(given)
    assert (found, warned) == (["a.jpg"], [])
    assert sorted(error.partition(",")[0].partition(";")[0] for error in errors) == [
        "gone: is a broken link to nowhere",
        "locked: cannot be listed",
        "pipe.jpg: is a pipe or a device",
        "scan: holds a picture",
    ]
    assert account("a.jpg", "*/*.jpg")[2] == [e for e in errors if e.startswith("locked")]


@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_a_result_has_a_standard_comment_and_the_same_pixels(tmp_path, name):
    picture = Image.fromarray(np.random.default_rng(0).integers(0, 256, (9, 9, 3), np.uint8))
    picture.save(plain := tmp_path / name)
    Guard().write(marked := tmp_path / "out" / name, plain.read_bytes())
    assert is_result(marked) and not is_result(plain)
    np.testing.assert_array_equal(cv2.imread(str(marked)), cv2.imread(str(plain)))
    with Image.open(marked) as image:
        assert (image.info.get("comment") or image.info["Comment"].encode()) == COMMENT
        image.verify()
