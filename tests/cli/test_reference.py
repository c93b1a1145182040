"""The reference pages: their examples run, and they name what the product has."""

import json
import re
import shutil

import houghforest as hf
from houghforest.cli import COMMANDS, app


def test_each_command_has_an_example_that_runs(run, commands_in, page):
    printed = {}
    for line in commands_in("commands.md"):
        status, printed[line.split()[0]], err = run(line)
        assert status == 0, (line, err)
    assert {*printed, "demo", "label", "serve"} == set(COMMANDS)
    keys = json.loads(printed["evaluate"])
    assert not [key for key in keys if f"`{key}`" not in page("commands.md")]


def test_the_examples_of_the_formats_run(project, run, examples, commands_in):
    (project / "export").mkdir()
    (project / "export/boxes.csv").write_text(examples("formats.md", "csv"))
    for name in "a.png", "b.png":
        shutil.copy("new/smear.png", project / "export" / name)
    table, _, _, read_back = results = [run(line) for line in commands_in("formats.md")]
    assert not any(result.status for result in results)
    assert table.out.startswith("2 images (1 without objects)\n1 object\n")
    assert re.search(r"(\d+) objects \(\1 outlined\)", read_back.out)


def test_the_examples_of_the_python_reference_run(examples):
    names = {}
    exec(examples("api.md", "python"), names)
    assert names["counts"]["smear.png"] == names["found"].counts and min(names["areas"]) > 100
    assert names["teacher"].image in names["model"].training_images
    assert names["scores"]["mask_ap50"] > 0.9


def test_the_reference_names_every_option(page):
    arguments = (a for name in COMMANDS for a in app[name].assemble_argument_collection())
    options = {a.name for a in arguments if a.show and a.name.startswith("--")}
    assert options and not {option for option in options if f"`{option}" not in page("commands.md")}


def test_the_python_reference_names_everything_public(page):
    assert not [name for name in hf.__all__ if f"`{name}" not in page("api.md")]
