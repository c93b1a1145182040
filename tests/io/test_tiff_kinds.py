"""TIFF files as GDAL, ImageJ, microscopes and tifffile really save them."""

import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image
from rasterio import Affine
from rasterio.crs import CRS

from houghforest.data import PixelSize
from houghforest.errors import InputError
from houghforest.io import tiff
from houghforest.io.images import read_header, read_image

pytestmark = pytest.mark.filterwarnings("error")
GREY = np.random.default_rng(0).integers(1, 256, (40, 60), np.uint8)
RED = np.full((40, 60, 3), (200, 30, 30), np.uint8)
NORTH_UP = Affine(0.1, 0, 500_000, 0, -0.1, 6_650_000)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


def on_map(path, crs="EPSG:32633", transform=NORTH_UP, dtype="uint8", **options):
    return rasterio.open(path, "w", "GTiff", 60, 40, 1, crs, transform, dtype, **options)


@pytest.mark.parametrize(
    ("dtype", "marked", "tag"),
    [
        ("f4", np.finfo("f4").min, "-3.4028234663852886e+38"),
        ("f4", np.finfo("f4").min, "-3.40282e+38"),
        ("f4", -3.4e38, "-3.4e+38"),
        ("f4", -9999.9, "-9999.9"),
        ("i2", 32767, "32767"),
        ("u1", 255, "255.0"),
    ],
)
def test_the_no_data_value_is_gdals(path, dtype, marked, tag):
    tifffile.imwrite(path, np.array([[marked, 0, 5]], dtype), extratags=[(42113, "s", 0, tag)])
    assert read_image(path).valid.tolist() == [[False, True, True]]


@pytest.mark.parametrize("tag", ["-9999", "nan"])
def test_a_no_data_value_that_no_pixel_can_have_marks_none(path, tag, monkeypatch):
    monkeypatch.setattr(tiff, "WINDOWED_BYTES", 0)
    tifffile.imwrite(path, GREY & 1, extratags=[(42113, "s", 0, tag)])
    assert read_image(path).valid is None


@pytest.mark.parametrize("windowed_bytes", [0, 2**30])
def test_tiles_that_a_sparse_file_leaves_out_hold_no_data(path, windowed_bytes, monkeypatch):
    monkeypatch.setattr(tiff, "WINDOWED_BYTES", windowed_bytes)
    tiles = {"tiled": True, "blockxsize": 16, "blockysize": 16, "sparse_ok": True}
    with on_map(path, dtype="int16", nodata=32767, **tiles) as file:
        file.write(np.zeros((16, 16), "i2"), 1, window=((0, 16), (0, 16)))
    assert read_image(path).valid.sum() == 256


def test_a_no_data_value_in_a_side_file_is_read(path):
    tifffile.imwrite(path, np.array([[7, 0]], "u1"))
    band = '<PAMRasterBand band="1"><NoDataValue>7</NoDataValue></PAMRasterBand>'
    path.with_name("a.tif.aux.xml").write_text(f"<PAMDataset>{band}</PAMDataset>")
    assert read_image(path).valid.tolist() == [[False, True]]


@pytest.mark.parametrize("internal", [True, False])
def test_a_mask_is_found_after_the_overviews_or_beside_the_file(path, internal):
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=internal), on_map(path) as file:
        file.write(GREY, 1)
        file.build_overviews([2, 4])
        file.write_mask(GREY > 99)
    raster = read_image(path)
    assert np.array_equal(raster.valid, GREY > 99) and raster.pixels.shape == (40, 60, 1)


MERCATOR = CRS.from_epsg(3857).to_wkt(version="WKT1_ESRI")


@pytest.mark.parametrize(
    ("settings", "side"),
    [
        ({"transform": NORTH_UP @ Affine.rotation(20)}, 0.1),
        ({"crs": "EPSG:32633+5773"}, 0.1),
        ({"geotiff_version": "1.1"}, 0.1),
        ({"crs": 'LOCAL_CS["site",UNIT["metre",1]]'}, 0.1),
        ({"crs": "EPSG:2263", "transform": Affine(1, 0, 1e6, 0, -1, 2e5)}, 0.3048006),
        ({"crs": "EPSG:3395"}, None),
        ({"crs": MERCATOR, "geotiff_keys_flavor": "ESRI_PE"}, None),
        ({"crs": "EPSG:4087"}, None),
        ({"crs": "EPSG:4326", "transform": Affine(1e-6, 0, 15, 0, -1e-6, 60)}, None),
        ({"crs": None}, None),
    ],
)
def test_pixel_size_is_in_metres_on_the_ground(path, settings, side):
    on_map(path, **settings).close()
    assert read_image(path).pixel_size == (side and pytest.approx((side, side, "m")))


@pytest.mark.parametrize(
    "options",
    [
        {
            "ome": True,
            "metadata": {"PhysicalSizeX": 0.5, "PhysicalSizeY": 500, "PhysicalSizeYUnit": "nm"},
        },
        {"imagej": True, "resolution": (2, 1 / 500), "metadata": {"unit": "micron", "yunit": "nm"}},
    ],
)
def test_both_sides_of_a_pixel_are_in_one_unit(path, options):
    tifffile.imwrite(path, GREY, **options)
    assert read_image(path).pixel_size == pytest.approx(PixelSize(0.5, 0.5, "µm"))


@pytest.mark.parametrize("maker", ["imagej", "ome", "gdal", "a grey camera"])
def test_the_orientation_tag_is_ignored_where_the_files_own_tools_ignore_it(path, maker):
    tags = [(274, "H", 1, 6), *[(33550, "d", 3, (1, 1, 0))] * (maker == "gdal")]
    pixels = GREY if maker == "a grey camera" else RED & GREY[..., None]
    tifffile.imwrite(path, pixels, imagej=maker == "imagej", ome=maker == "ome", extratags=tags)
    assert not any(read_header(path)[1])
    assert np.array_equal(read_image(path).pixels.squeeze(), pixels)


@pytest.mark.parametrize("colours", [2, 256])
def test_imagejs_indexed_colour_is_colour(path, colours):
    palette, indices = np.zeros((3, 256), "u2"), GREY % np.uint16(colours)
    palette[:, :colours] = np.random.default_rng(0).integers(0, 256, (3, colours)) << 8
    tifffile.imwrite(path, indices.astype("u1"), imagej=True, colormap=palette)
    assert np.array_equal(read_image(path).pixels, (palette.T >> 8)[indices])


def test_imagejs_lookup_table_leaves_the_values(path):
    green = np.outer([0, 256, 0], np.arange(256)).astype("u2")
    green[:, [0, 255]] = [[0, 65280], [0, 0], [65280, 0]]
    tifffile.imwrite(path, GREY, imagej=True, colormap=green)
    assert np.array_equal(read_image(path).pixels[..., 0], GREY)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("mode", ["YCbCr", "LAB"])
def test_other_colour_spaces_become_rgb(path, mode, orientation):
    picture = RED.copy()
    picture[:9, :5] = 128
    Image.fromarray(picture).convert(mode).save(path, tiffinfo={274: orientation})
    expected = read_header(path)[1].pixels(picture)
    np.testing.assert_allclose(read_image(path).pixels, expected, atol=4)


@pytest.mark.parametrize("planes", ["contig", "separate"])
def test_luma_and_chroma_are_read_by_their_stated_range(path, planes):
    stored = np.full((40, 60, 3), (85, 103, 203), "u1")
    video_range = 16, 1, 235, 1, 128, 1, 240, 1, 128, 1, 240, 1
    stored = stored if planes == "contig" else stored.transpose(2, 0, 1)
    tifffile.imwrite(path, stored, photometric="ycbcr", planarconfig=planes, subsampling=(1, 1))
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages.first.tags[532].overwrite(video_range)
    np.testing.assert_allclose(read_image(path).pixels, RED, atol=3)


def test_a_sensors_mosaic_is_refused(path):
    tifffile.imwrite(path, GREY, photometric="cfa")
    with pytest.raises(InputError, match=r"a\.tif: .*stored as CFA"):
        read_header(path)


def test_an_inverted_scale_ends_at_the_files_bits(path):
    tifffile.imwrite(path, np.zeros((4, 4), "u2"), photometric="miniswhite")
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages.first.tags["BitsPerSample"].overwrite(12)
    assert (read_image(path).pixels == 4095).all()


def test_alpha_is_found_among_the_bands_and_may_have_8_bits_beside_16(path):
    bands = np.dstack([RED, (GREY > 99) * 255, GREY]).astype("u2")
    tifffile.imwrite(path, bands, photometric="rgb", extrasamples=["unassalpha", "unspecified"])
    raster = read_image(path)
    assert np.array_equal(raster.valid, GREY > 99)
    assert np.array_equal(raster.pixels[raster.valid], bands[GREY > 99][:, [0, 1, 2, 4]])


@pytest.mark.parametrize("bands", [2, 5])
def test_an_array_saved_with_its_bands_last_has_bands(path, bands):
    tifffile.imwrite(path, pixels := np.dstack([GREY // n for n in range(1, bands + 1)]))
    raster = read_image(path)
    assert read_header(path)[0] == (60, 40)
    assert np.array_equal(raster.pixels, pixels) and not raster.stack


@pytest.mark.parametrize("second", [GREY[1:], GREY[:20], GREY.astype("u2")])
def test_a_second_picture_that_is_no_band_is_refused(path, second):
    for pixels in (GREY, second):
        tifffile.imwrite(path, pixels, append=True, metadata=None)
    with pytest.raises(InputError, match=r"a\.tif: .*2 pictures"):
        read_header(path)


@pytest.mark.parametrize("first", [False, True])
def test_a_preview_is_no_second_picture(path, first):
    pages = [(GREY, 0), (RED[::4, ::4], int(first))]
    for pixels, reduced in reversed(pages) if first else pages:
        tifffile.imwrite(path, pixels, append=True, metadata=None, subfiletype=reduced)
    assert np.array_equal(read_image(path).pixels[..., 0], GREY)
