import gc
import tracemalloc

import numpy as np
import pytest
import tifffile

from houghforest.data import LazyRaster, Raster
from houghforest.errors import InputError
from houghforest.io import segments, tiff
from houghforest.io.images import as_raster, read_image
from houghforest.tiling import tiles
from houghforest.tiling.intensity import Intensity
from houghforest.tiling.views import Picture

RANDOM = np.random.default_rng(0)
RGB = RANDOM.integers(0, 256, (150, 203, 3), np.uint8)
PLANES = RANDOM.integers(0, 4096, (5, 150, 203), np.uint16)
HOLED = np.where(RANDOM.random((150, 203)) < 0.1, np.nan, RANDOM.random((150, 203))).astype("f4")
TILES = {"tile": (32, 48)}
LAYOUTS = {
    "tiles": (RGB, TILES | {"compression": "zlib", "predictor": True}),
    "jpeg tiles": (RGB, TILES | {"compression": "jpeg"}),
    "strips": (RGB, {"compression": "lzw", "rowsperstrip": 7}),
    "one plain strip": (RGB, {}),
    "big-endian": (PLANES[0], {"byteorder": ">"}),
    "separate planes": (PLANES, TILES | {"planarconfig": "separate"}),
    "plain planes": (PLANES, {"planarconfig": "separate"}),
    "a page for each channel": (PLANES, TILES | {"ome": True, "metadata": {"axes": "CYX"}}),
    "plain pages": (PLANES, {"imagej": True, "metadata": {"axes": "ZYX"}}),
    "alpha": (np.dstack([RGB, RGB[..., 0] & 192]), TILES | {"extrasamples": ["unassalpha"]}),
    "palette": (RGB[..., 0], TILES | {"colormap": RANDOM.integers(0, 2**16, (3, 256), "u2")}),
    "not a number": (HOLED, TILES),
    "no-data value": (PLANES[0] & 3, TILES | {"extratags": [(42113, "s", 0, "2")]}),
    "bits": (RGB[..., 0] > 99, {"rowsperstrip": 9}),
}


@pytest.fixture
def read_lazily(monkeypatch):
    def read(path):
        with monkeypatch.context() as patch:
            patch.setattr(tiff, "WINDOWED_BYTES", 0)
            raster = read_image(path)
        assert isinstance(raster, LazyRaster)
        return raster

    return read


def assert_same(first, second):
    assert first.pixels.dtype == second.pixels.dtype and first.stack == second.stack
    np.testing.assert_array_equal(first.pixels, second.pixels)
    valid = [np.ones(r.size[::-1], bool) if r.valid is None else r.valid for r in (first, second)]
    np.testing.assert_array_equal(*valid)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_windows_equal_parts_of_the_whole_image(layout, tmp_path, read_lazily):
    pixels, settings = LAYOUTS[layout]
    tifffile.imwrite(path := tmp_path / "a.tif", pixels, **settings)
    whole, lazy = read_image(path), read_lazily(path)
    assert lazy.size == whole.size == (203, 150)
    for window in (0, 0, 203, 150), (47, 31, 49, 33), (48, 32, 96, 64), (101, 77, 203, 150):
        assert_same(lazy.part(window), whole.part(window))
    assert_same(lazy, whole)


@pytest.mark.parametrize("step", [1, 3, 50])
def test_thinning_in_blocks_equals_thinning_at_once(step, tmp_path, read_lazily, monkeypatch):
    monkeypatch.setattr("houghforest.data.raster._BLOCK_SIDE", 40)
    tifffile.imwrite(path := tmp_path / "a.tif", HOLED, **TILES)
    lazy, whole, window = read_lazily(path), read_image(path), (17, 5, 190, 101)
    assert_same(lazy.thinned(step), whole.thinned(step))
    assert_same(lazy.thinned(step, window), whole.part(window).thinned(step))


def test_a_window_takes_memory_for_itself_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(segments, "KEPT_BYTES", 2**22)
    tiles = (np.full((512, 512, 3), 7, np.uint8) if i % 999 == 0 else None for i in range(3600))
    path = tmp_path / "huge.tif"
    tifffile.imwrite(path, tiles, shape=(30720, 30720, 3), dtype="u1", tile=(512, 512))
    tracemalloc.start()
    part = read_image(path).part((500, 500, 1500, 1500))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**24 and np.count_nonzero(part.pixels) == 12 * 12 * 3


def test_decoded_tiles_are_freed_with_their_image(tmp_path, read_lazily):
    tifffile.imwrite(path := tmp_path / "a.tif", np.zeros((2048, 2048), "u1"), tile=(512, 512))
    gc.disable()
    tracemalloc.start()
    read_lazily(path).thinned(64)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    gc.enable()
    assert held < 2**20


def test_a_file_cut_short_is_named_when_its_end_is_read(tmp_path, read_lazily):
    tifffile.imwrite(path := tmp_path / "a.tif", RGB, **TILES)
    path.write_bytes(path.read_bytes()[:-5000])
    with pytest.raises(InputError, match=r"a\.tif.*cut short"):
        read_lazily(path).part((0, 0, 203, 150))


def test_a_lazy_image_takes_a_depth_map(tmp_path, read_lazily):
    tifffile.imwrite(path := tmp_path / "a.tif", RGB, **TILES)
    assert as_raster(read_lazily(path), PLANES[0] + 1).part((5, 6, 9, 8)).depth.shape == (2, 4)


def test_a_view_made_in_pieces_equals_one_made_at_once(monkeypatch):
    raster = Raster(RGB, valid=np.indices((150, 203))[1] > 70)
    tile = tiles.Tile((3, 10, 199, 150), (7, 5), (0, 0, 203, 150))
    whole = tile.view(Picture(raster, Intensity()), 14)
    monkeypatch.setattr(tiles, "MOST_PIXELS", 500)
    pieced = tile.view(Picture(raster, Intensity()), 14)
    assert (pieced.pixels == whole.pixels).all() and (pieced.valid == whole.valid).all()
