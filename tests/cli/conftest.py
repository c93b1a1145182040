import re
import shlex
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest

from houghforest.cli import main
from houghforest.pipeline import methods
from houghforest.pipeline.efforts import EFFORTS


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
    monkeypatch.setattr(methods, "TAUGHT", methods.TAUGHT._replace(steps=(50, 50)))
    monkeypatch.chdir(shutil.copytree(trained_project, tmp_path / "project"))
    return tmp_path / "project"


@pytest.fixture
def run(capsys):
    """Runs a command line, as typed after `houghforest`."""

    def run_line(line):
        capsys.readouterr()
        return Run(main(shlex.split(line, comments=True)), *capsys.readouterr())

    return run_line


@pytest.fixture(scope="session")
def page():
    """`page(name)` is the text of a page of the docs."""
    return lambda name: (Path(__file__).parents[2] / "docs" / name).read_text("utf-8")


@pytest.fixture
def examples(project, page):
    """`examples(name, language)` is the code of a page. The project has the files that it names."""
    (project / "new/scene2_000.png").rename(project / "new/smear.png")

    def code(name, language):
        text = page(name).replace("\\\n", "")
        return "\n".join(re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL))

    return code


@pytest.fixture
def commands_in(examples):
    """`commands_in(name)` lists the command lines of a page, as `run` takes them."""
    return lambda name: re.findall("^houghforest (.*)", examples(name, "sh"), re.MULTILINE)
