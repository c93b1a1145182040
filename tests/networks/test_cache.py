import numpy as np
import pytest

from houghforest.networks import cache


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HOUGHFOREST_CACHE", str(tmp_path))


def test_features_are_keyed_by_content_and_settings_and_are_bounded(tmp_path, monkeypatch):
    computed = []

    def look_up(value, settings="a"):
        pixels = np.full((4, 4, 3), value, np.uint8)
        found = cache.features_of(
            pixels, settings, lambda x: computed.append(value) or {"x": x + 1}
        )
        return found["x"].max()

    assert [look_up(1), look_up(1), look_up(2), look_up(1, "b")] == [2, 2, 3, 2]
    assert computed == [1, 2, 1]
    one_file = next(tmp_path.glob("features/*")).stat().st_size
    monkeypatch.setattr(cache, "MAX_FEATURE_BYTES", 1.5 * one_file)
    cache.trim()
    assert len(list(tmp_path.glob("features/*"))) == 1


@pytest.mark.parametrize(
    "damage",
    [
        lambda file: b"",
        lambda file: file[:-30],
        lambda file: file.replace(b"\7\7\7", b"\7\6\7", 1),
        lambda file: file.replace(b"(90, 1000)", b"(10, 1000)"),
        lambda file: file.replace(b"grid", b"gri_"),
    ],
    ids=["empty", "cut short", "a value", "the shape", "the name"],
)
def test_a_damaged_entry_is_made_again_and_replaced(damage, tmp_path):
    grid, made = np.full((90, 1000), 7, np.int8), []

    def look_up():
        return cache.stored("entry", lambda: made.append(1) or {"grid": grid})["grid"]

    look_up()
    (tmp_path / "entry.npz").write_bytes(damage((tmp_path / "entry.npz").read_bytes()))
    assert np.array_equal(look_up(), grid) and np.array_equal(look_up(), grid)
    assert len(made) == 2


def test_a_folder_that_cannot_be_made_keeps_nothing(tmp_path, monkeypatch):
    (tmp_path / "home").touch()
    monkeypatch.setenv("HOUGHFOREST_CACHE", str(tmp_path / "home" / "cache"))
    assert cache.stored("entry", lambda: {"x": np.arange(3)})["x"].sum() == 3
    cache.trim()
