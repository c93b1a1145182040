import json
from dataclasses import asdict

import numpy as np
import pytest

from houghforest.data import Raster
from houghforest.errors import InputError, InputWarning
from houghforest.features.intensity import Intensity

pytestmark = pytest.mark.filterwarnings("error")
RGB = np.random.default_rng(0).integers(0, 256, (40, 50, 3), np.uint8)
BANDS = np.random.default_rng(1).integers(0, 4096, (40, 50, 5), np.uint16)


def learned(pixels, channels=None, **fields):
    raster = Raster(pixels, **fields)
    return Intensity.learn([raster], channels).apply(raster)


def test_photographs_are_left_as_they_are():
    assert np.array_equal(learned(RGB), RGB)


@pytest.mark.parametrize("pixels", [RGB, RGB // 8])
def test_copies_of_any_type_agree(pixels):
    intensity = Intensity.learn([Raster(pixels)])
    expected = intensity.apply(Raster(pixels)).astype(int)
    for copy in (pixels * np.uint16(257), pixels / np.float32(255)):
        assert np.abs(intensity.apply(Raster(copy)) - expected).max() <= 1


@pytest.mark.parametrize("pixels", [BANDS[..., :1], BANDS[..., :1] - 3000.0])
def test_twelve_bits_and_floats_fill_the_bytes(pixels):
    result = learned(pixels)
    assert (result.shape, result.min(), result.max()) == ((40, 50, 3), 0, 255)


def test_the_window_is_trainings_and_survives_json():
    settings = json.dumps(asdict(Intensity.learn([Raster(BANDS)])))
    assert Intensity(**json.loads(settings)).apply(Raster(BANDS // 2)).max() in (127, 128)


def test_grey_mixes_with_colour():
    grey = Raster(RGB[..., :1])
    assert np.array_equal(Intensity.learn([grey, Raster(RGB)]).apply(grey), RGB[..., [0, 0, 0]])


def test_pixels_without_data_do_not_widen_the_window():
    pixels = np.dstack([np.where(RGB[..., 0] < 50, -9999.0, RGB[..., 1])])
    pixels[0, 0] = np.nan
    assert Intensity.learn([Raster(pixels, valid=pixels[..., 0] >= 0)]).low[0] >= 0


def test_all_bands_are_kept_and_channels_choose_and_order_them():
    assert learned(BANDS).shape == BANDS.shape
    assert np.array_equal(learned(BANDS, [5, 2]), learned(BANDS)[..., [4, 1]])


@pytest.mark.parametrize(
    ("trained", "given", "side"),
    [(BANDS[..., :3], RGB, "above"), (RGB, RGB * 1.0, "above"), (RGB, BANDS[..., :3], "below")],
)
def test_a_range_far_from_trainings_is_reported(trained, given, side):
    with pytest.warns(InputWarning, match=f"a.tif: .* far {side}"):
        Intensity.learn([Raster(trained)]).check_range(Raster(given, name="a.tif"))


def test_a_stack_needs_a_choice_of_channels():
    with pytest.raises(InputError, match=r"stack of 5 slices.*--channels"):
        learned(BANDS, stack="5 slices")
    assert learned(BANDS, [3], stack="5 slices").shape == (40, 50, 3)


def test_bands_that_are_not_there_are_named():
    with pytest.raises(InputError, match="channels 1 to 5, but --channels asks for 0,1"):
        learned(BANDS, [0, 1])
    with pytest.raises(InputError, match="has 3 bands, but the training images have 5"):
        Intensity.learn([Raster(BANDS)]).apply(Raster(RGB))


@pytest.mark.parametrize("value", [0, 7.0, -7.0])
def test_a_blank_image_trains(value):
    assert learned(np.full((4, 4, 1), value)).shape == (4, 4, 3)
