import json
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

import houghforest as hf
from houghforest.batch.job import Outcome
from houghforest.batch.journal import open_journal
from houghforest.cli import INTERRUPTED, main
from houghforest.io.inputs import find_images

COMMAND = "predict model.safetensors images clip.mp4 --masks --jobs 2"
OUTPUTS = "-o {0}/found.json --counts {0}/counts.csv --overlays {0}/pictures"

KILLED_AT_A_FRAME = """
import os, signal, sys
from houghforest.cli import console, main

console.say = lambda line: "clip.mp4#3" in line and os.kill(os.getpid(), signal.SIGKILL)
main(sys.argv[1:])
"""


def run(line):
    return main(line.split())


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in Path(folder).rglob("*") if p.is_file()}


@pytest.fixture
def searched(monkeypatch):
    """The name of each image that is searched."""
    names, predict = [], hf.Detector.predict

    def noted(self, raster, **settings):
        names.append(Path(raster.name).name)
        return predict(self, raster, **settings)

    monkeypatch.setattr(hf.Detector, "predict", noted)
    return names


@pytest.fixture
def stopped(folder, monkeypatch):
    """A command that Ctrl-C stopped in its fifth image."""

    def say(line):
        if "_004" in line:
            raise KeyboardInterrupt

    line = "predict model.safetensors images -o found.json"
    with monkeypatch.context() as patch:
        patch.setattr("houghforest.cli.console.say", say)
        assert run(line) == INTERRUPTED
    return line


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs POSIX signals")
def test_a_killed_run_resumes_with_nothing_lost_or_repeated(folder, searched):
    line = f"{COMMAND} {OUTPUTS.format('resumed')}"
    environment = os.environ | {"PYTHONPATH": str(Path(hf.__file__).parents[1])}
    killed = subprocess.run(
        [sys.executable, "-c", KILLED_AT_A_FRAME, *line.split()], env=environment
    )
    assert killed.returncode == -signal.SIGKILL and not Path("resumed/found.json").exists()
    assert run(line) == 0 and len(searched) == 3
    assert run(f"{COMMAND} {OUTPUTS.format('straight')}") == 0
    assert contents("resumed") == contents("straight") and len(contents("straight")) == 15


@pytest.mark.parametrize("change", ["--masks", "--confidence 0.9", "--scale 2", "--overlays o"])
def test_other_settings_are_refused_and_lose_nothing(change, stopped, searched, capsys):
    assert run(f"{stopped} {change}") == 1
    assert f"differs in {change.split()[0]}" in capsys.readouterr().err
    assert run(stopped) == 0 and len(searched) == 8


def test_another_model_is_refused_until_the_run_is_restarted(stopped, model, searched, capsys):
    settings = replace(model.settings, seed=1)
    hf.Detector.of(replace(model.model, settings=settings)).save("model.safetensors")
    assert run(stopped) == 1 and "differs in the model" in capsys.readouterr().err
    assert run(f"{stopped} --restart") == 0 and len(searched) == 12


def test_changed_and_new_images_are_searched_and_deleted_ones_dropped(stopped, searched):
    first, second, *_ = sorted(Path("images").iterdir())
    first.write_bytes(second.read_bytes())
    second.rename("images/new.png")
    assert run(stopped) == 0
    assert len(searched) == 10 and {first.name, "new.png"} < set(searched)
    names = [image["file_name"] for image in json.loads(Path("found.json").read_text())["images"]]
    assert names == sorted(path.name for path in Path("images").iterdir())


def test_a_lone_image_makes_no_journal_but_heeds_one_that_is_there(stopped, monkeypatch, capsys):
    line = "predict model.safetensors images/scene3_000.png --masks -o"
    assert run(f"{line} found.json") == 1 and "differs in --masks" in capsys.readouterr().err
    monkeypatch.setattr("houghforest.batch.journal.open_journal", None)
    assert run(f"{line} other.json") == 0


def test_two_runs_cannot_share_an_output(folder, capsys):
    with open_journal(Path("found.json.journal"), (), {}):
        assert run("predict model.safetensors images -o found.json") == 1
    assert "another run" in capsys.readouterr().err


def test_a_file_that_is_no_journal_is_left_alone(folder):
    Path("a.json.journal").write_text("Monday: counted the first plate. " * 9)
    with closing(sqlite3.connect("b.json.journal")) as database:
        database.execute("CREATE TABLE outcomes (plate)")
    before = contents(".")
    for name in "ab":
        assert run(f"predict model.safetensors images -o {name}.json --restart") == 1
    assert contents(".") == before


@pytest.mark.parametrize("damage", ["header", "pages", "length"])
def test_a_damaged_journal_is_named_and_can_be_discarded(damage, stopped, searched, capsys):
    whole = (journal := Path("found.json.journal")).read_bytes()
    kept = {"header": 0, "pages": 4096, "length": 5000}[damage]
    journal.write_bytes(whole[:kept] + b"\xa5" * (len(whole) - kept) * (damage != "length"))
    assert run(stopped) == 1 and "journal: is damaged; discard" in capsys.readouterr().err
    assert run(f"{stopped} --restart") == 0 and len(searched) == 12 and not journal.exists()


def test_a_run_leaves_the_temporary_files_of_another_alone(folder, monkeypatch):
    line = "predict model.safetensors images --counts counts.csv --overlays pictures -o"
    others, statuses = [f"{line} b.json"], []
    monkeypatch.setattr(
        "houghforest.cli.console.say", lambda _: others and statuses.append(run(others.pop()))
    )
    assert run(f"{line} a.json") == 0 and statuses == [0]
    assert len(Path("counts.csv").read_bytes().splitlines()) == 13 and not list(Path().glob(".*"))


def test_an_outcome_comes_back_exactly(folder, model, assert_equal):
    image = find_images(["images"])[0]
    found, size = model.predict(image.path, confidence=0, masks=True), hf.PixelSize(1, 2, "µm")
    with open_journal(Path("a.journal"), model.classes, {}) as journal:
        for some in found, found[:0], replace(found, outlines=None):
            journal.add("key", Outcome(some, size))
            assert_equal(journal.get("key").found, some)
        assert journal.get("key").pixel_size == size
