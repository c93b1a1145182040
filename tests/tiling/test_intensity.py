import json
from dataclasses import asdict

import numpy as np
import pytest

from houghforest.data import LazyRaster, Raster
from houghforest.errors import InputError
from houghforest.tiling.intensity import Intensity

pytestmark = pytest.mark.filterwarnings("error")
RGB = np.random.default_rng(0).integers(0, 256, (40, 50, 3), np.uint8)
BANDS = np.random.default_rng(1).integers(0, 4096, (40, 50, 5), np.uint16)


def learned(pixels, channels=None, **fields):
    raster = Raster(pixels, **fields)
    return seen(Intensity.learn([raster], channels), pixels, **fields)


def seen(intensity, pixels, **fields):
    return intensity.apply(intensity.conform(Raster(pixels, **fields)))


def photo(seed, top=250):
    """Bright objects on darker ground, as floats up to `top`."""
    pixels = np.random.default_rng(seed).normal(90, 12, (60, 80, 3))
    pixels[20:40, 20:50] += 120
    return pixels * (top / pixels.max())


def well(seed, cells=2500):
    """A microscope's image: a faint offset with noise, and cells that are this much brighter."""
    pixels = np.random.default_rng(seed).normal(110, 8, (60, 80, 1))
    pixels[20:30, 20:30] += cells
    return pixels.astype(np.uint16)


COPIES = {
    "8 bits": lambda p: p.round().astype("u1"),
    "8 bits as floats": lambda p: p.round().astype("f4"),
    "8 bits as fractions": lambda p: (p.round() / 255).astype("f4"),
    "8 bits in 64": lambda p: p.round().astype("i8"),
    "8 bits as 12": lambda p: (p.round() * 16).astype("u2"),
    "8 bits as 14": lambda p: (p.round() * 16383 / 255).round().astype("u2"),
    "8 bits as 16": lambda p: (p.round() * 257).astype("u2"),
}
FORMS = COPIES | {
    "8 bits in 16": lambda p: p.round().astype("u2"),
    "floats": lambda p: p.astype("f4"),
    "fractions": lambda p: (p / 255).astype("f4"),
    **{f"{n} bits": lambda p, n=n: (p / 255 * (2**n - 1)).astype("u2") for n in (10, 12, 14, 16)},
    "12 bits, signed": lambda p: (p / 255 * 4095).astype("i2"),
    "12 bits as floats": lambda p: (p / 255 * 4095).round(),
    "12 bits, shifted left": lambda p: (p / 255 * 4095).astype("u2") << 4,
}


def test_photographs_are_left_as_they_are():
    assert np.array_equal(learned(RGB), RGB)


@pytest.mark.parametrize("pixels", [RGB, RGB // 8])
def test_copies_of_any_type_agree(pixels):
    intensity = Intensity.learn([Raster(pixels)])
    expected = seen(intensity, pixels).astype(int)
    for copy in (pixels * np.uint16(257), pixels / np.float32(255)):
        assert np.abs(seen(intensity, copy) - expected).max() <= 1


@pytest.mark.parametrize("pixels", [BANDS[..., :1], BANDS[..., :1] - 3000.0])
def test_twelve_bits_and_floats_fill_the_bytes(pixels):
    result = learned(pixels)
    assert (result.shape, result.min(), result.max()) == ((40, 50, 3), 0, 255)


def test_the_window_is_trainings_and_survives_json():
    settings = json.dumps(asdict(Intensity.learn([Raster(BANDS)])))
    assert seen(Intensity(**json.loads(settings)), BANDS // 2).max() in (127, 128)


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


@pytest.mark.parametrize("trained", FORMS)
def test_a_picture_is_the_same_in_every_form_whichever_was_trained_on(trained):
    intensity = Intensity.learn(Raster(FORMS[trained](photo(seed))) for seed in range(3))
    for name, form in FORMS.items():
        assert np.abs(seen(intensity, form(photo(9))) - photo(9)).max() < 2, name


@pytest.mark.parametrize("names", [[*COPIES], [*FORMS], ["12 bits", "14 bits"]])
def test_forms_can_be_mixed_in_training(names):
    intensity = Intensity.learn(Raster(FORMS[name](photo(0))) for name in names)
    for name, form in FORMS.items():
        assert np.abs(seen(intensity, form(photo(9))) - photo(9)).max() < 2, name


@pytest.mark.parametrize("top", [12, 60])
@pytest.mark.parametrize("trained", COPIES)
def test_a_dark_photograph_stays_dark_in_every_copy(trained, top):
    intensity = Intensity.learn([Raster(COPIES[trained](photo(0)))])
    for name, copy in COPIES.items():
        assert np.abs(seen(intensity, copy(photo(1, top))) - photo(1, top)).max() < 2, name


@pytest.mark.parametrize("shift", [0, 4])
@pytest.mark.parametrize("cells", [0, 100, 800])
def test_an_empty_or_faint_well_keeps_the_scale_of_its_camera(cells, shift):
    intensity = Intensity.learn(Raster(well(seed, 2500 + 500 * seed) << shift) for seed in range(3))
    assert np.abs(seen(intensity, well(9, cells) << shift) - well(9, cells) / 4095 * 255).max() < 1


def test_a_dim_training_image_stays_dimmer_than_the_others():
    intensity = Intensity.learn([Raster(well(0, 3500)), Raster(well(1, 800))])
    assert seen(intensity, well(1, 800)).max() == pytest.approx(930 / 4095 * 255, abs=2)


def test_a_copy_that_was_scaled_by_its_type_agrees():
    deep = FORMS["16 bits"](photo(0, 60))
    intensity = Intensity.learn([Raster(deep)])
    difference = seen(intensity, FORMS["8 bits"](photo(0, 60))) - seen(intensity, deep).astype(int)
    assert np.abs(difference).max() <= 3


def test_measurements_keep_their_unit_where_they_are_small():
    heights = [np.abs(photo(seed) - 90) / 5 for seed in range(2)]
    intensity = Intensity.learn(map(Raster, [*heights, bare := heights[0] / 40]))
    assert seen(intensity, heights[0]).max() > 240 and seen(intensity, bare).max() < 8


@pytest.mark.parametrize(
    ("trained", "given"),
    [
        (RGB, photo(0) / 60 - 2),
        (RGB, photo(0) / 127 - 1),
        (RGB, photo(0) * 1e4),
        (FORMS["8 bits"](photo(0)), FORMS["12 bits"](photo(1, 90))),
        (FORMS["16 bits"](photo(0)), FORMS["12 bits"](photo(1, 90))),
        (photo(0) + 1500, photo(1) + 1100),
        (RGB // 8, FORMS["8 bits"](photo(1))),
    ],
)
def test_a_range_that_is_not_plain_is_refused(trained, given):
    with pytest.raises(InputError, match=r"a\.tif: its values .* bit depth"):
        seen(Intensity.learn([Raster(trained)]), given, name="a.tif")


def test_a_model_without_encodings_reads_its_own_images_by_their_type():
    narrow = Intensity(low=[0] * 3, high=[4000 / 65535] * 3, dimmest=0.6)
    for pixels in (well(0), well(0, 0), well(0, 800) // 16 * 16, FORMS["8 bits as 12"](photo(0))):
        assert np.abs(seen(narrow, pixels) - pixels / 4000 * 255).max() < 1
    assert (
        np.abs(seen(Intensity(dimmest=0.2), FORMS["16 bits"](photo(0, 60))) - photo(0, 60)).max()
        < 1
    )


@pytest.mark.parametrize("form", FORMS)
def test_a_model_without_encodings_reads_a_photograph_in_every_form(form):
    assert np.abs(seen(Intensity(dimmest=0.9), FORMS[form](photo(0))) - photo(0)).max() < 2


def test_a_lazy_image_is_judged_once_from_a_few_of_its_pixels():
    whole, areas = Raster(np.tile(FORMS["12 bits"](photo(0)), (40, 30, 1))), []
    whole.pixels[:100, :100] //= 32

    def read(window):
        areas.append((window[2] - window[0]) * (window[3] - window[1]))
        return whole.part(window)

    intensity = Intensity.learn([Raster(RGB)])
    lazy = intensity.conform(LazyRaster(whole.size, read))
    assert isinstance(lazy, LazyRaster) and intensity.conform(lazy) is lazy
    assert sum(areas) < whole.size[0] * whole.size[1] / 100
    assert intensity.apply(intensity.conform(lazy.part((0, 0, 100, 100)))).max() == 8
    assert intensity.apply(lazy.thinned(7)).max() > 230


def test_an_image_without_any_data_is_refused_but_not_one_with_a_little():
    raster = Raster(np.zeros((900, 900, 3), np.uint8), np.zeros((900, 900), bool), name="a.tif")
    with pytest.raises(InputError, match=r"a\.tif: every pixel"):
        Intensity().conform(raster)
    raster.valid[1, 1] = True
    assert Intensity().conform(LazyRaster(raster.size, raster.part)).full_scale == 255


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
