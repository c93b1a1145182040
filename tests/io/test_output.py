import errno

import pytest

from houghforest.errors import InputError, InputWarning
from houghforest.io.output import Guard, atomic_write, names_a_file


def test_a_failed_write_keeps_the_old_file_and_leaves_nothing_else(tmp_path):
    (path := tmp_path / "model").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_write(path) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


@pytest.mark.parametrize("name", [".", "file/below", "x" * 300, "loop/below"])
def test_an_unwritable_path_is_refused_in_advance(tmp_path, name):
    (tmp_path / "file").touch()
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(InputError, match=r"cannot be written|is a folder"):
        Guard().check(tmp_path / name)


def test_a_name_with_a_known_suffix_is_a_file_unless_there_is_such_a_folder(tmp_path):
    (tmp_path / "made.json").mkdir()
    names = ["found", "found.yolo", "made.json", "found.html", "found.JPEG", "found.mp4"]
    assert [names_a_file(tmp_path / name) for name in names] == [False] * 3 + [True] * 3


def test_our_own_file_is_replaced_until_it_is_edited(tmp_path):
    path = tmp_path / "new/found.json"
    Guard().write(path, b"one")
    Guard().write(path, b"two")
    assert list(path.parent.iterdir()) == [path]
    path.write_bytes(b"Two")
    with pytest.raises(InputError, match="--overwrite"):
        Guard().write(path, b"three")
    Guard(overwrite=True).write(path, b"three")
    assert path.read_bytes() == b"three"


def test_a_copy_of_our_file_is_the_users(tmp_path):
    Guard().write(tmp_path / "found", b"same")
    (tmp_path / "accepted").write_bytes(b"same")
    with pytest.raises(InputError):
        Guard().check(tmp_path / "accepted")


def test_a_file_that_appears_during_the_work_is_kept(tmp_path):
    path = tmp_path / "labels.json"
    with pytest.raises(InputError), Guard().writing(path):
        path.write_text("saved meanwhile")
    assert path.read_text() == "saved meanwhile"


def test_an_input_is_not_replaced_under_another_name(tmp_path):
    (path := tmp_path / "labels.json").touch()
    (link := tmp_path / "link.json").symlink_to(path)
    with pytest.raises(InputError, match="is an input"):
        Guard([path], overwrite=True).check(link)


def test_without_a_state_folder_files_are_written_and_not_replaced(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr("houghforest.io.output.user_state_path", lambda *_, **__: tmp_path / "file")
    Guard().write(tmp_path / "found", b"one")
    with pytest.raises(InputError):
        Guard().check(tmp_path / "found")


def test_a_failure_names_the_output_and_not_its_temporary_file(tmp_path):
    path = tmp_path / "cells.safetensors"
    with pytest.raises(InputError) as raised, Guard().writing(path) as outer, atomic_write(outer):
        raise OSError(errno.ENOSPC, "No space left on device")
    assert str(raised.value) == f"{path}: cannot be written: No space left on device"


def test_two_runs_that_write_one_file_both_finish_and_the_last_says_so(tmp_path):
    path = tmp_path / "counts.csv"
    first, second = (Guard(lock=tmp_path / f"{name}.journal") for name in "ab")
    with pytest.warns(InputWarning, match="another run"), first.writing(path) as temporary:
        temporary.write_text("first")
        second.write(path, b"second")
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "first")
