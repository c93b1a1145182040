import numpy as np
import pytest
from skimage import data

from houghforest.jit import cpu_features
from houghforest.networks.dinov2 import ONNX_RECIPE, RECIPE, Backbone, load_network
from houghforest.networks.layer import DEVIATION, MEAN
from houghforest.networks.vit import attention, folded
from houghforest.networks.vit.transformer import NORMED_STEP
from houghforest.networks.weights import SMALL

WHOLE = Backbone(taps=(6, 12), window=64)


@pytest.fixture(scope="module")
def photo():
    return np.ascontiguousarray(data.astronaut()[:336:2, 100:492:2])


def cosines(first, second):
    first, second = (x.reshape(-1, x.shape[-1]) - x.mean((0, 1)) for x in (first, second))
    return (first * second).sum(1) / np.linalg.norm(first, axis=1) / np.linalg.norm(second, axis=1)


@pytest.fixture(scope="module")
def several_windows():
    """An image, and its tokens in floats."""
    image = data.astronaut()[:266, :294]
    return image, load_network(Backbone(), arithmetic="floats").tokens(image)


@pytest.fixture(params=["x86", "onnx"])
def arithmetic(request):
    """Both runtimes, whichever is faster on this machine."""
    if request.param == "x86" and "avx2" not in cpu_features():
        pytest.skip("needs AVX2")
    return request.param


def test_graph_equals_the_reference_implementation(photo):
    import torch
    import transformers

    model = transformers.AutoModel.from_pretrained(SMALL.repository, revision=SMALL.revision)
    batch = ((photo / 255 - MEAN) / DEVIATION).transpose(2, 0, 1)[None]
    with torch.inference_mode():
        states = model(torch.tensor(batch).float(), output_hidden_states=True).hidden_states
    taps = [torch.layer_norm(states[tap][0, 5:], [384], eps=1e-6).numpy() for tap in WHOLE.taps]
    expected = np.hstack([tap @ folded.rotation(384) for tap in taps]) / NORMED_STEP
    found = load_network(WHOLE, arithmetic="floats").tokens(photo).reshape(expected.shape)
    assert np.abs(found - expected.clip(-128, 127)).max() < 0.6


def test_the_recipe_still_gives_the_tokens_that_saved_models_know(several_windows):
    known = {
        "imagenet-rgb/rotated/w7a8/3": [
            -6,
            -27,
            22,
            20,
            -34,
            -25,
            -13,
            -19,
            18,
            6,
            -9,
            -28,
            2,
            -25,
            22,
            7,
            17,
            5,
        ]
    }
    known["imagenet-rgb/rotated/w7a8/4"] = known[ONNX_RECIPE]  # In floats they are the same.
    assert several_windows[1][::9, ::18, ::-500].ravel() == pytest.approx(known[RECIPE], abs=1)


def test_integer_arithmetic_stays_close_to_exact(several_windows, arithmetic):
    image, exact = several_windows
    network = load_network(Backbone(), arithmetic=arithmetic)
    assert cosines(network.tokens(image), exact).mean() > 0.98


def test_threads_do_not_change_tokens(several_windows, arithmetic):
    networks = (load_network(Backbone(), threads=n, arithmetic=arithmetic) for n in (1, 3))
    assert np.array_equal(*(network.tokens(several_windows[0]) for network in networks))


def test_every_band_reaches_the_tokens(photo):
    network = Backbone().load()
    five = np.dstack([photo, photo[::-1, :, :2]])[:28, :42]
    tokens = network.tokens(five)
    assert tokens.shape == (2, 3, Backbone().width(5))
    for band in range(5):
        changed = five.copy()
        changed[..., band] = 0
        assert not np.array_equal(network.tokens(changed), tokens)


@pytest.mark.parametrize("grid", [(1, 1), (1, 500), (17, 33), (40, 23), (64, 64)])
def test_every_token_has_a_window_in_which_it_sees_itself(grid):
    layout = attention.windows(*grid, 8)
    tokens = np.arange(grid[0] * grid[1]) + attention.GLOBAL_TOKENS
    assert np.array_equal(layout.queries.ravel()[layout.places], tokens)
    seen = layout.keys[layout.places // layout.queries.shape[1]]
    assert (seen == tokens[:, None]).any(1).all()


def test_sampled_keys_weigh_nearly_as_much_as_all_the_tokens():
    layout = attention.windows(30, 40, 8)
    unbiased = np.exp(layout.weights / attention.STANDS_FOR).sum(-1)
    assert unbiased == pytest.approx(30 * 40, rel=0.1)
    assert all(len(set(keys)) == 256 for keys in layout.keys)


def test_windows_stay_close_to_full_attention():
    whole = data.astronaut()[:336, :448]
    windowed = Backbone(WHOLE.taps).load().tokens(whole)
    assert cosines(windowed, WHOLE.load().tokens(whole)).mean() > 0.95
