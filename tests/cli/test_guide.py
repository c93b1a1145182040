import re
from pathlib import Path

import houghforest as hf
from houghforest.cli import COMMANDS, app

DOCS = Path(__file__).parents[2] / "docs"


def blocks(language):
    guide = (DOCS / "guide.md").read_text("utf-8").replace("\\\n", "")
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", guide, re.DOTALL))


def test_the_commands_of_the_guide_run(project, run):
    (project / "cells.safetensors").unlink()
    (project / "new/scene2_000.png").rename(project / "new/smear.png")
    lines = re.findall("^houghforest (.*)", blocks("sh"), re.MULTILINE)
    assert len(lines) > 5
    for line in lines:
        status, _, err = run(line)
        assert status == 0, (line, err)


def test_the_python_of_the_guide_runs(project):
    (project / "new/scene2_000.png").rename(project / "new/smear.png")
    names = {}
    exec(blocks("python"), names)
    assert names["scores"].ap50 > 0.9


def test_the_reference_names_every_option():
    reference = (DOCS / "commands.md").read_text("utf-8")
    arguments = (a for name in COMMANDS for a in app[name].assemble_argument_collection())
    options = {a.name for a in arguments if a.show and a.name.startswith("--")}
    assert options and not {option for option in options if f"`{option}" not in reference}


def test_the_python_reference_names_everything_public():
    reference = (DOCS / "api.md").read_text("utf-8")
    assert not [name for name in hf.__all__ if f"`{name}" not in reference]
