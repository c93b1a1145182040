import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from houghforest.data import VOID, PixelSize
from houghforest.errors import InputError
from houghforest.io.images import as_raster, indexed_png, read_header, read_image, read_values

RGB = np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8)
DEEP = np.random.default_rng(1).integers(0, 65536, (12, 16, 5), np.uint16)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_images_come_upright(tmp_path, suffix, orientation):
    image, path = Image.fromarray(RGB), tmp_path / f"größe 猫{suffix}"
    image.getexif()[274] = orientation
    image.save(path, exif=image.getexif(), lossless=True)
    upright = ImageOps.exif_transpose(image)
    stored, turn = read_header(path)
    assert turn.size(stored) == upright.size
    assert np.array_equal(read_image(path).pixels, upright)
    assert np.array_equal(as_raster(Image.open(path)).pixels, upright)


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [
        ("P", ".png"),
        ("P", ".tif"),
        ("CMYK", ".tif"),
        ("CMYK", ".jpg"),
        ("1", ".tif"),
        ("1", ".png"),
    ],
)
def test_palette_ink_and_bits_are_read_as_they_look(tmp_path, mode, suffix):
    Image.fromarray(RGB).convert(mode).save(path := tmp_path / f"a{suffix}")
    looks = np.asarray(Image.open(path).convert("RGB"), int)
    assert np.abs(read_image(path).pixels - looks).max() <= 1


def test_a_jpeg_compressed_tiff_is_rgb(tmp_path):
    red = np.full((32, 32, 3), (200, 30, 30), np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", red, compression="jpeg")
    assert np.allclose(read_image(tmp_path / "a.tif").pixels, red, atol=3)


@pytest.mark.parametrize("bands", [1, 3])
def test_sixteen_bits_are_kept(tmp_path, bands):
    pixels = DEEP[..., :bands].copy()
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(pixels))
    tifffile.imwrite(tmp_path / "a.tif", pixels.squeeze(), byteorder=">")
    for name in ("a.png", "a.tif"):
        found = read_image(tmp_path / name).pixels
        assert found.dtype == np.uint16
        assert np.array_equal(found, pixels)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_what_lies_under_transparency_is_not_seen(tmp_path, suffix):
    alpha = np.full((12, 16), 255, np.uint8)
    alpha[:4] = 0
    Image.fromarray(np.dstack([RGB, alpha])).save(path := tmp_path / f"a{suffix}")
    raster = read_image(path)
    assert np.array_equal(raster.valid, alpha > 0)
    assert (raster.pixels[:4] == 255).all()
    assert np.array_equal(raster.pixels[4:], RGB[4:])


def test_a_tiffs_fourth_band_is_data_unless_it_says_alpha(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", DEEP[..., :4], photometric="rgb", extrasamples=[0])
    raster = read_image(tmp_path / "a.tif")
    assert np.array_equal(raster.pixels, DEEP[..., :4])
    assert raster.valid is None


@pytest.mark.parametrize("empty", [np.nan, -9999])
def test_pixels_without_data_are_marked(tmp_path, empty):
    heights = np.array([[1.5, empty]], np.float32)
    tifffile.imwrite(tmp_path / "a.tif", heights, extratags=[(42113, "s", 0, str(empty))])
    assert read_image(tmp_path / "a.tif").valid.tolist() == [[True, False]]


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True, "resolution": (4, 2), "metadata": {"axes": "CYX", "unit": "\\u00B5m"}},
        {"ome": True, "metadata": {"axes": "CYX", "PhysicalSizeX": 0.25, "PhysicalSizeY": 0.5}},
    ],
)
def test_a_microscopes_channels_are_bands_with_a_pixel_size(tmp_path, options):
    tifffile.imwrite(tmp_path / "a.tif", DEEP.transpose(2, 0, 1), **options)
    raster = read_image(tmp_path / "a.tif")
    assert np.array_equal(raster.pixels, DEEP)
    assert (raster.stack, raster.pixel_size) == ("", PixelSize(0.25, 0.5, "µm"))


def test_a_stack_says_what_its_planes_are(tmp_path):
    planes = np.zeros((3, 2, 12, 16), np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", planes, imagej=True, metadata={"axes": "ZCYX"})
    raster = read_image(tmp_path / "a.tif")
    assert (raster.pixels.shape, raster.stack) == ((12, 16, 6), "3 slices x 2 channels")


def test_the_depth_map_beside_an_image_is_attached(export):
    depth = np.array([[0, 900]], np.uint16)
    root = export(
        {"images/a.jpg": (2, 1), "images/b.jpg": (3, 1), "depth/a.png": depth, "depth/b.png": depth}
    )
    assert np.array_equal(read_image(root / "images/a.jpg").depth, [[np.nan, 900]], equal_nan=True)
    with pytest.raises(InputError, match=r"b\.png: is 2 x 1 pixels, but .*b\.jpg is 3 x 1"):
        read_image(root / "images/b.jpg")


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
@pytest.mark.parametrize("kept", [0, 0.02, 0.7])
def test_a_cut_file_is_named(tmp_path, suffix, kept):
    Image.fromarray(np.tile(RGB, (9, 9, 1))).save(path := tmp_path / f"cut{suffix}")
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=f"cut{suffix}: "):
        read_image(path)


@pytest.mark.parametrize("array", [np.zeros(5), np.zeros((0, 4)), np.zeros((2, 2, 2, 2)), None])
def test_an_array_that_is_no_image_is_refused(array):
    with pytest.raises(InputError, match="height, width"):
        as_raster(array)


def test_an_indexed_png_keeps_classes_and_shows_colours(tmp_path):
    (path := tmp_path / "a.png").write_bytes(indexed_png(np.array([[1, 0, VOID]]), RGB[0, :2]))
    assert read_values(path, "a class map").tolist() == [[1, 0, 255]]
    assert np.array_equal(read_image(path).pixels[0, 0], RGB[0, 1])
