"""Everyday picture files as cameras, phones and converters really save them."""

import base64
import struct
import subprocess
import sys
from io import BytesIO

import imagecodecs
import numpy as np
import pytest
from PIL import Image

from houghforest.errors import InputError
from houghforest.io import read_dataset
from houghforest.io.files import is_image, read_xml
from houghforest.io.images import as_raster, read_header, read_image

RGB = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
DEEP = np.random.default_rng(1).integers(0, 65536, (48, 64, 4), np.uint16)
# 96 x 64 blue pixels with a red top left corner, to be turned clockwise. pi-heif cannot encode.
HEIC = base64.b64decode("""
AAAAHGZ0eXBoZWljAAAAAG1pZjFoZWljbWlhZgAAAaFtZXRhAAAAAAAAACFoZGxyAAAAAAAAAABwaWN0AAAAAAAAAAAAAAAA
AAAAADRpbG9jAAAAAERAAAIAAQAAAAABxQABAAAAAAAAADgAAgAAAAAB/QABAAAAAAAAACQAAAA4aWluZgAAAAAAAgAAABVp
bmZlAgAAAAABAABodmMxAAAAABVpbmZlAgAAAQACAABFeGlmAAAAAA5waXRtAAAAAAABAAAA4GlwcnAAAADAaXBjbwAAAHho
dmNDAQNwAAAAkAAAAAAAHvAA/P34+AAADwNgAAEAGEABDAH//wNwAAADAJAAAAMAAAMAHroCQGEAAQArQgEBA3AAAAMAkAAA
AwAAAwAeoDCBBZbqSSmubgIaDAgAAAMAyAAAAwAIQGIAAQAHRAHBcrAiQAAAABNjb2xybmNseAABAA0ABoAAAAAUaXNwZQAA
AAAAAABgAAAAQAAAABBwaXhpAAAAAAMICAgAAAAJaXJvdAMAAAAYaXBtYQAAAAAAAAABAAEFgQIDBIUAAAAaaXJlZgAAAAAA
AAAOY2RzYwACAAEAAQAAAGRtZGF0AAAANCgBrwngITl1X//9GN///CNPIftcr2f//VWXHf4V/n/+zfHCf/5AEQH8uz3f/CXK
5Y21c/gAAAAGRXhpZgAATU0AKgAAAAgAAQESAAMAAAABAAYAAAAAAAA=
""")


def encoded(pixels, format, **options):
    Image.fromarray(pixels).save(content := BytesIO(), format, **options)
    return content.getvalue()


@pytest.fixture
def saved(tmp_path):
    def save(name, content):
        (tmp_path / name).write_bytes(content)
        return tmp_path / name

    return save


def test_a_phones_heic_is_read_upright(saved):
    path = saved("IMG_1.HEIC", HEIC)
    (stored, turn), pixels = read_header(path), read_image(path).pixels
    assert is_image(path) and turn.size(stored) == (64, 96) and pixels.shape == (96, 64, 3)
    np.testing.assert_allclose(pixels[8, [8, 56]], [(30, 30, 200), (200, 30, 30)], atol=8)
    with pytest.raises(InputError, match=r"IMG_1\.HEIC: "):
        read_header(saved("IMG_1.HEIC", HEIC[:-20]))


@pytest.mark.parametrize(
    ("name", "remedy"),
    [("a.NEF", "develop it"), ("a.czi", "OME-TIFF"), ("a.nd2", "OME-TIFF"), ("a.dcm", "export it")],
)
def test_a_format_that_is_not_read_fails_by_name_with_a_remedy(saved, name, remedy):
    path = saved(name, encoded(RGB, "TIFF"))
    assert is_image(path)
    with pytest.raises(InputError, match=f"{name}: .*{remedy}"):
        read_image(path)


def test_labels_mean_the_jpeg_and_not_the_raw_file_beside_it(export):
    root = export({"a.JPG": (64, 48), "a.CR2": b"II*\0", "a.txt": "0 0.5 0.5 0.5 0.5"})
    dataset = read_dataset(root)
    assert [sample.name for sample in dataset if sample.usable] == ["a.JPG"]


@pytest.mark.parametrize("format", ["GIF", "PNG", "WEBP", "AVIF", "MPO"])
def test_a_file_of_several_frames_is_refused(saved, format):
    later = [Image.fromarray(~RGB)]
    path = saved("a.img", encoded(RGB, format, save_all=True, append_images=later))
    for read in (read_header, read_image):
        with pytest.raises(InputError, match=r"a\.img: .*2 frames"):
            read(path)


@pytest.mark.parametrize("extra", [RGB[::2, ::2], RGB[..., 0]])
def test_a_jpegs_preview_or_gain_map_is_no_frame(saved, extra):
    content = encoded(RGB, "MPO", save_all=True, append_images=[Image.fromarray(extra)])
    expected = Image.open(BytesIO(encoded(RGB, "JPEG")))
    stripped = content[: content.index(b"\xff\xd9\xff\xd8") + 2]
    for each in (content, stripped):
        assert np.array_equal(read_image(saved("a.jpg", each)).pixels, expected)


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_a_jpeg_needs_all_its_data_but_not_its_end_marker(saved, options):
    content = encoded(RGB, "JPEG", **options)
    for whole in (content[:-2], content[:-1], content + b"a video"):
        path = saved("a.jpg", whole)
        assert read_header(path)[0] == (64, 48)
        assert np.array_equal(read_image(path).pixels, Image.open(BytesIO(content)))
    restart = content.rfind(b"\xff\xd0") if "restart_marker_rows" in options else -40
    for cut in (content[:-20], content[:restart], content[:-500] + bytes(500)):
        with pytest.raises(InputError, match=r"a\.jpg: .*cut short"):
            read_header(saved("a.jpg", cut))


@pytest.mark.parametrize("format", ["PNG", "GIF", "BMP", "PPM", "WEBP", "JPEG2000", "AVIF", "TIFF"])
def test_the_header_of_a_file_cut_short_is_refused(saved, format):
    content = encoded(RGB, format)
    assert read_header(saved("a.img", content))[0] == (64, 48)
    with pytest.raises(InputError, match=r"a\.img: "):
        read_header(saved("a.img", content[: len(content) * 3 // 4]))


def test_exif_after_a_pngs_pixels_turns_its_header_too(saved):
    (exif := Image.Exif())[274] = 6
    content = encoded(RGB, "PNG", exif=exif)
    start = content.index(b"eXIf") - 4
    end = start + 12 + struct.unpack_from(">I", content, start)[0]
    path = saved("a.png", content[:start] + content[end:-12] + content[start:end] + content[-12:])
    stored, turn = read_header(path)
    assert turn.size(stored) == (48, 64)
    assert np.array_equal(read_image(path).pixels, np.rot90(RGB, -1))


def test_deep_colour_is_kept(saved):
    deep = DEEP[..., :3].copy()
    twelve = deep >> 4
    files = [
        (imagecodecs.jpeg2k_encode(deep, level=0), deep),
        (imagecodecs.jpeg2k_encode(twelve, level=0, bitspersample=12), twelve << 4),
        (b"P6 64 48 65535\n" + deep.astype(">u2").tobytes(), deep),
        (b"P6 64 48 4095\n" + twelve.astype(">u2").tobytes(), np.rint(twelve / 4095 * 65535)),
        (b"P3 64 48 65535\n" + " ".join(map(str, deep.flat)).encode(), deep),
    ]
    for content, expected in files:
        path = saved("a.img", content)
        assert read_header(path)[0] == (64, 48)
        np.testing.assert_array_equal(read_image(path).pixels, expected)


def test_a_jpeg_2000s_fourth_band_is_data_unless_it_says_alpha(saved):
    bands = imagecodecs.jpeg2k_encode(DEEP, level=0, codecformat="j2k")
    assert np.array_equal(read_image(saved("a.j2k", bands)).pixels, DEEP)
    clear = read_image(saved("a.jp2", encoded(np.dstack([RGB, RGB[..., 0] & 128]), "JPEG2000")))
    assert clear.pixels.shape[2] == 3 and np.array_equal(clear.valid, RGB[..., 0] > 127)


def test_an_array_with_its_bands_first_is_refused():
    with pytest.raises(InputError, match=r"\(3, 48, 64\) has the bands first"):
        as_raster(RGB.transpose(2, 0, 1))


@pytest.mark.parametrize("thing", [b"\x89PNG", BytesIO(), {"image": RGB}, 7, ["a.png", "b.png"]])
def test_what_is_no_image_is_named_by_its_type(thing):
    with pytest.raises(InputError, match=f"the given {type(thing).__name__}: .*height, width"):
        as_raster(thing)


def test_a_masked_array_has_no_data_where_it_is_masked():
    assert as_raster(np.ma.masked_equal([[1, -9999]], -9999)).valid.tolist() == [[True, False]]


def test_xml_entities_are_refused_in_plain_words(saved):
    with pytest.raises(InputError, match=r"a\.xml: .*declares entities, which is unsafe"):
        read_xml(saved("a.xml", b'<!DOCTYPE a [<!ENTITY e "cat">]><a>&e;</a>'))


SETTINGS_ARE_KEPT = """
import os, sys, cv2
from pathlib import Path
from PIL import Image, ImageFile

def settings():
    limits = Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES
    return limits, set(Image.OPEN), cv2.utils.logging.getLogLevel(), dict(os.environ)

Image.init()
Image.MAX_IMAGE_PIXELS = 100
before = settings()
import houghforest.io.video
from houghforest.io.images import read_image
assert [read_image(path).size for path in sys.argv[1:]] == [(64, 96), (64, 48), (64, 48)]
assert settings() == before
"""


def test_pillows_and_opencvs_settings_are_neither_changed_nor_in_the_way(saved):
    jpeg, png = encoded(RGB, "JPEG")[:-2], encoded(RGB, "PNG")
    paths = saved("a.heic", HEIC), saved("a.jpg", jpeg), saved("a.png", png)
    subprocess.run([sys.executable, "-c", SETTINGS_ARE_KEPT, *paths], check=True)
