import numpy as np
import pytest
from skimage import data

from houghforest.errors import InputError
from houghforest.jit import cpu_features
from houghforest.networks import cache, dinov2
from houghforest.networks.dinov2 import Backbone, Network
from houghforest.networks.session import Session
from houghforest.networks.vit import attention, compiled, folded, graph
from houghforest.networks.weights import FILE, SMALL

WHOLE = Backbone(taps=(6, 12), window=64)


@pytest.fixture(scope="module")
def photo():
    return np.ascontiguousarray(data.astronaut()[:336:2, 100:492:2])


def cosines(first, second):
    first, second = (x.reshape(-1, x.shape[-1]) - x.mean((0, 1)) for x in (first, second))
    return (first * second).sum(1) / np.linalg.norm(first, axis=1) / np.linalg.norm(second, axis=1)


def exact_network(backbone=WHOLE):
    weights = backbone.release.read()
    return Network(backbone, Session(lambda: graph.build(weights, backbone.taps, False)), "floats")


@pytest.fixture(params=["avx2", "onnx"])
def arithmetic(request, monkeypatch):
    """Both implementations, whichever is faster on this machine."""
    if request.param == "avx2" and "avx2" not in cpu_features():
        pytest.skip("needs AVX2")
    monkeypatch.setattr(compiled, "is_fastest", lambda: request.param == "avx2")
    dinov2._load.cache_clear()
    yield request.param
    dinov2._load.cache_clear()


def test_graph_equals_the_reference_implementation(photo):
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    model = transformers.AutoModel.from_pretrained(SMALL.repository, revision=SMALL.revision)
    batch = ((photo / 255 - folded.MEAN) / folded.DEVIATION).transpose(2, 0, 1)[None]
    with torch.inference_mode():
        states = model(torch.tensor(batch).float(), output_hidden_states=True).hidden_states
    taps = [torch.layer_norm(states[tap][0, 5:], [384], eps=1e-6).numpy() for tap in WHOLE.taps]
    expected = np.hstack([tap @ folded.rotation(384) for tap in taps]) / folded.NORMED_STEP
    found = exact_network().tokens(photo).reshape(expected.shape)
    assert np.abs(found - expected.clip(-128, 127)).max() < 0.6


def test_integer_arithmetic_stays_close_to_exact(arithmetic):
    network, several_windows = Backbone().load(), data.astronaut()[:266, :294]
    exact = exact_network(Backbone()).tokens(several_windows)
    assert network.arithmetic == arithmetic
    assert cosines(network.tokens(several_windows), exact).mean() > 0.98


def test_threads_do_not_change_tokens(photo, arithmetic):
    assert np.array_equal(*(Backbone().load(threads=n).tokens(photo) for n in (1, 3)))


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


def test_other_weights_are_refused(tmp_path):
    with pytest.raises(InputError, match="cannot read the DINOv2 weights"):
        SMALL.read(tmp_path)
    (tmp_path / FILE).write_bytes(b"other")
    with pytest.raises(InputError, match="SHA-256"):
        SMALL.read(tmp_path)


def test_no_network_gives_one_message_with_the_ways_out(monkeypatch):
    def offline(*args, **kwargs):
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *a, **k: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    with pytest.raises(InputError, match=r"--weights.*--features classic"):
        SMALL.read()


def test_cache_is_keyed_by_content_mends_itself_and_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setenv("HOUGHFOREST_CACHE", str(tmp_path))
    computed = []

    def look_up(value, settings="a"):
        pixels = np.full((4, 4, 3), value, np.uint8)
        return cache.features_of(pixels, settings, lambda x: computed.append(value) or x + 1).max()

    assert [look_up(1), look_up(1), look_up(2), look_up(1, "b")] == [2, 2, 3, 2]
    assert computed == [1, 2, 1]
    for file in tmp_path.glob("features/*"):
        file.write_bytes(file.read_bytes()[:-30])
    assert look_up(2) == 3
    monkeypatch.setattr(cache, "MAX_FEATURE_BYTES", 500)
    cache.trim()
    assert len(list(tmp_path.glob("features/*"))) == 1
