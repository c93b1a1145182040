import shlex
import shutil
from typing import NamedTuple

import pytest

from houghforest.cli import main
from houghforest.models.recipe import EFFORTS


class Run(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(scope="session")
def trained_project(scene_files, tmp_path_factory):
    """A user's folder: labels, `images/`, unlabelled images in `new/`, and a model."""
    folder = tmp_path_factory.mktemp("project")
    scene_files(folder / "train.json", 8)
    scene_files(folder / "test.json", 3, seed=1)
    spare = scene_files(tmp_path_factory.mktemp("spare") / "labels.json", 4, seed=2)
    shutil.move(spare.parent / "images", folder / "new")
    model = folder / "cells.safetensors"
    assert main(["train", str(folder / "train.json"), "-o", str(model), "--effort", "fast"]) == 0
    return folder


@pytest.fixture
def project(trained_project, tmp_path, monkeypatch):
    """A copy of it, as the working folder. Training there is quick, whatever its effort."""
    monkeypatch.setitem(EFFORTS, "balanced", EFFORTS["fast"])
    monkeypatch.chdir(shutil.copytree(trained_project, tmp_path / "project"))
    return tmp_path / "project"


@pytest.fixture
def run(capsys):
    """Runs a command line, as typed after `houghforest`."""

    def run_line(line):
        capsys.readouterr()
        return Run(main(shlex.split(line)), *capsys.readouterr())

    return run_line
