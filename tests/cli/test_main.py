import subprocess
import sys
from typing import get_args

import numba
import pytest

from houghforest.cli import COMMANDS, INTERRUPTED, app, outputs
from houghforest.cli.progress import COMPILING, showing_progress
from houghforest.io import writers


def test_help_imports_nothing_heavy():
    script = (
        "import sys; from houghforest.cli import main, COMMANDS\n"
        "for name in COMMANDS: main([name, '--help'])\n"
        "assert not {'numpy', 'numba', 'cv2', 'onnxruntime'} & {*sys.modules}"
    )
    shown = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True).stdout
    assert all(f"houghforest {name}".encode() in shown for name in COMMANDS)


def test_predicting_one_photograph_imports_no_other_format_and_no_reader(project):
    script = (
        "import sys; from houghforest.cli import main\n"
        "main('predict cells.safetensors new/scene2_000.png -o found.json'.split())\n"
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    ours = ("report", "io.builder", "io.video", "io.tables", "io.formats.table", "batch.cluster")
    needless = {"tifffile", "pycocotools", *(f"houghforest.{name}" for name in ours)}
    assert "houghforest.io.formats.coco" in loaded and not needless.intersection(loaded)


def test_the_choice_of_formats_is_that_of_the_writers():
    assert get_args(outputs.Format) == tuple(writers.LAYOUTS)


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_completion_knows_commands_options_and_choices(shell):
    script = app.generate_completion(shell=shell)
    assert all(word in script for word in [*COMMANDS, "overlays", "geojson"])


def test_compilation_is_announced_once_and_only_when_it_happens(capsys):
    first, second = numba.njit(lambda: 1), numba.njit(lambda: 2)
    for _ in range(2):
        with showing_progress():
            assert first() + second() == 3
    assert capsys.readouterr().err.splitlines() == [COMPILING]


def test_ctrl_c_does_not_wait_for_busy_threads():
    script = (
        "import signal, threading, houghforest.cli as cli, houghforest.runtime as runtime\n"
        "def items(): yield 1; signal.raise_signal(signal.SIGINT)\n"
        "forever = lambda _: threading.Event().wait()\n"
        "cli.app = lambda _: list(runtime.Workers(2).stream(forever, items()))\n"
        "cli.run()"
    )
    stopped = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert (stopped.returncode, stopped.stderr.strip()) == (INTERRUPTED, b"Stopped.")


def test_the_demo_counts_the_coins_that_it_did_not_see(run, tmp_path):
    status, out, _ = run(f"demo -o '{tmp_path}'")
    assert status == 0 and "test.png: coin 12" in out
    assert (tmp_path / "found/test.jpg").exists() and (tmp_path / "report.html").exists()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train absent.json -o m.safetensors", "absent.json: there is no such file"),
        ("train train.json -o train.json --overwrite", "train.json: is an input"),
        ("train train.json -o test.json/m.safetensors", "is not a folder"),
        ("train train.json -o m.safetensors --channels red", "--channels is 'red'"),
        ("predict train.json new", "train.json"),
        ("predict cells.safetensors '*.tif'", "no images were found"),
        ("predict cells.safetensors new --format yolo", "needs -o"),
        ("predict cells.safetensors new -o a.csv --counts a.csv", "a file of their own"),
        ("predict cells.safetensors new --counts a.xlsx", "name a .csv file"),
        ("predict cells.safetensors new --measurements a.csv --pixel-size 2", "like 0.65um"),
        ("evaluate cells.safetensors test.json --report test.json", "is an input"),
        ("explain cells.safetensors new/scene2_000.png --object 99", "no object 99"),
        ("explain cells.safetensors new/scene2_000.png --at 900 9", "192 x 144"),
        ("inspect cells.safetensors --sheet a.png", "--data"),
        ("inspect ~labels.json", "~labels.json: there is no such file"),
        ("predict cells.safetensors new --overlays a.jpg", "needs a folder"),
        ("predict cells.safetensors new -o a.html", "not written to .html files"),
        ("suggest cells.safetensors absent", "absent: is not a folder"),
    ],
)
def test_a_mistake_gives_one_message_and_changes_nothing(project, run, line, cause):
    def files():
        return {path: path.read_bytes() for path in project.rglob("*") if path.is_file()}

    before = files()
    status, out, err = run(line)
    assert (status, out, err.count("Error: ")) == (1, "", 1) and cause in err
    assert files() == before


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("demo -o .", "train.json: exists"),
        ("train train.json -o test.json", "test.json: exists"),
        ("predict cells.safetensors new -o test.json", "test.json: exists"),
        ("evaluate cells.safetensors test.json --report report.pdf", "name a .html file"),
        ("explain cells.safetensors new/scene2_000.png -o why.pdf", "name a .jpg or .png"),
        ("explain cells.safetensors new/scene2_000.png -o new/scene2_001.png", "exists"),
        ("votes cells.safetensors new/scene2_000.png -o votes.pdf", "name a .jpg or .png"),
        ("inspect train.json -o new/scene2_001.png", "exists"),
        ("inspect cells.safetensors --data train.json -o doubts.pdf", "name a .jpg or .png"),
    ],
)
def test_outputs_are_checked_before_any_slow_work(project, run, monkeypatch, line, cause):
    def fail(*_, **__):
        pytest.fail("the work began")

    monkeypatch.setattr("houghforest.io.pictures.read", fail)
    monkeypatch.setattr("houghforest.Detector.prepare", fail)
    before = set(project.rglob("*"))
    status, out, err = run(line)
    assert (status, out) == (1, "") and cause in err and set(project.rglob("*")) == before
