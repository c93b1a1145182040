import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import houghforest as hf
from houghforest.storage import file, schema
from houghforest.storage.tree import flatten, restore


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "shapes.safetensors"
    hf.load(Path(__file__).parent / "format2" / "default-small.safetensors").save(path)
    return path


def rewritten(saved, path, change):
    """A file that a stranger changed, and gave a matching checksum."""
    with safe_open(saved, "np") as opened:
        header, arrays = json.loads(opened.metadata()["houghforest"]), load_file(saved)
    change(header, arrays)
    header["sha256"] = file.digest(header["model"], arrays)
    save_file(arrays, path, {"houghforest": json.dumps(header)})
    return path


def test_cut_foreign_changed_and_newer_files_are_told_apart(saved, tmp_path):
    content = saved.read_bytes()
    (tmp_path / "cut").write_bytes(content[:-100])
    (tmp_path / "changed").write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    save_file({"weight": np.zeros(3)}, tmp_path / "foreign")
    rewritten(saved, tmp_path / "newer", lambda header, _: header.update(format=99))
    causes = {"cut": "cut short", "changed": "checksum", "foreign": "not a houghforest model"}
    for name, cause in (causes | {"newer": "format 99", "absent": "no such"}).items():
        with pytest.raises(hf.InputError, match=f"{name}: .*{cause}"):
            hf.load(tmp_path / name)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "damage",
    [lambda x: x[:-1], lambda x: x[..., :-1], lambda x: x.astype(np.int16), lambda x: x * 9999],
)
def test_any_array_may_be_damaged_without_a_crash(saved, tmp_path, damage):
    image = np.random.default_rng(0).integers(0, 255, (40, 40, 3), np.uint8)
    refused = 0
    for name in load_file(saved):

        def change(_, arrays, name=name):
            arrays[name] = np.ascontiguousarray(damage(arrays[name]))

        try:
            hf.load(rewritten(saved, tmp_path / "damaged", change), jobs=1).predict(image)
        except hf.InputError:
            refused += 1
    assert refused >= 4


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda stage: stage.update(version=2), "version 2 of 'hough forest', which is newer"),
        (lambda stage: stage.update(kind="oracle"), "'oracle', which is newer"),
        (lambda stage: stage["settings"].update(luck=1), "'luck', which is newer"),
        (lambda stage: stage.update(kind="depth", settings={"usual": 1}), "where none belongs"),
    ],
)
def test_a_stage_that_is_unknown_or_misplaced_is_named(saved, tmp_path, change, message):
    def edit(header, _):
        change(header["model"]["settings"]["proposer"])

    with pytest.raises(hf.InputError, match=message):
        hf.load(rewritten(saved, tmp_path / "model", edit))


def test_a_class_may_be_renamed_and_gain_a_field(monkeypatch):
    monkeypatch.setitem(schema.KINDS, ("toy", 1), None)

    @schema.stored("size", "toy")
    @dataclass
    class Before:
        length: int

    tree = flatten(Before(3), "model", {})

    @schema.stored("size colour", "toy", colour="red")
    @dataclass
    class After:
        extent: int
        paint: str = "blue"

    assert tree == {"kind": "toy", "version": 1, "settings": {"size": 3}}
    assert restore(After, tree, {}) == After(3, "red")


def test_the_manual_lists_every_kind(saved):
    page = (Path(__file__).parents[2] / "docs" / "model-file.md").read_text("utf-8")
    assert [kind for kind, _ in schema.KINDS if f"`{kind}`" not in page] == []
