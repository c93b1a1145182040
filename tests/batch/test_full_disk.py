"""A limit on the size of files makes writes fail as a full disk does."""

from contextlib import contextmanager
from pathlib import Path

import pytest

from houghforest.cli import main

resource = pytest.importorskip("resource")


@contextmanager
def room_for(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize("share", [0.5, 0.99])
@pytest.mark.parametrize(
    ("arguments", "output"),
    [
        ("clip.mp4 --overlays out", "out/clip.mp4"),
        ("images/scene3_000.png --overlays out", "out/scene3_000.jpg"),
        ("images/scene3_000.png -o out --format labels", "out/scene3_000_masks.png"),
        ("images/scene3_000.png -o out/a.zip", "out/a.zip"),
        ("images --masks -o out/a.json --counts counts.csv", "out/a.json"),
        ("images --measurements out/a.csv", "out/a.csv"),
    ],
)
def test_an_output_that_does_not_fit_is_named_and_the_old_one_is_kept(
    folder, monkeypatch, capsys, arguments, output, share
):
    monkeypatch.setattr("houghforest.cli.outputs.Outputs.journal", None)
    line = ["predict", "model.safetensors", *arguments.split(), "--overwrite"]
    assert main(line) == 0
    whole, _ = Path(output).read_bytes(), capsys.readouterr()
    with room_for(int(share * len(whole))):
        status = main(line)
    err = capsys.readouterr().err
    assert status == 1 and f"{output}: cannot be written" in err and "Wrote" not in err
    assert list(Path("out").iterdir()) == [Path(output)] and Path(output).read_bytes() == whole
