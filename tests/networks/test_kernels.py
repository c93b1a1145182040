"""The backbone's own kernels, against plain arithmetic."""

import numpy as np
import pytest
from scipy.special import erf, softmax

from houghforest.jit import cpu_features
from houghforest.networks.layer import Layer
from houghforest.networks.vit import kernels, on_avx2, products
from houghforest.networks.vit.transformer import GELU, NORM, NOTHING

pytestmark = pytest.mark.skipif("avx2" not in cpu_features(), reason="needs AVX2")


FIRST = {
    NOTHING: lambda x: x,
    NORM: lambda x: x / np.sqrt(np.square(x).mean(1, keepdims=True)),
    GELU: lambda x: x * (1 + erf(x / 2**0.5)) / 2,
}


def relative_error(found, expected):
    return (np.linalg.norm(found - expected, axis=1) / np.linalg.norm(expected, axis=1)).max()


@pytest.mark.parametrize("seed", range(6))
def test_sixteen_bit_sums_are_exact_even_for_parallel_operands(seed):
    random = np.random.default_rng(seed)
    weight = random.normal(size=(384, 32)) ** (1 + seed % 3) * (random.random((384, 1)) < 0.9**seed)
    weight[:, 0], weight[:, 1], weight[:, 2] = 1, np.arange(384) < 128, np.arange(384) % 4 < 2
    rows = np.vstack([weight.T, -weight.T, np.zeros((4, 384))], dtype=np.float32, casting="unsafe")
    rows, left = np.ascontiguousarray(rows), np.empty(rows.shape, np.uint8)
    steps = np.array([products.quantise(*pair) for pair in zip(rows, left, strict=True)])[:, None]
    centred = left.astype(int) - products.ZERO
    assert (np.abs(centred * steps - rows) <= 0.501 * steps).all()

    levels, _ = Layer(weight, 0).quantised(products.least_steps(weight))
    out = np.empty((len(rows), 32), np.int32)
    products.multiply_bytes(left, products.panels(levels), out)
    assert np.array_equal(out, centred @ levels)


def test_product_of_shorts():
    random = np.random.default_rng(0)
    left, right = (random.integers(-3000, 3000, size, np.int16) for size in [(8, 70), (48, 70)])
    out = np.empty((8, 32), np.int32)
    products.multiply_shorts(left, right.view(np.int32).T.copy(), out)
    assert np.array_equal(out, left.astype(int) @ right[:32].T)


@pytest.mark.parametrize(("asked", "offered"), [(1, 1), (5, 37), (64, 256), (7, 3001)])
def test_attention(asked, offered):
    random = np.random.default_rng(asked)
    triples = random.normal(0, 2 / kernels.SHORT_STEP, (300, 3 * 128)).astype(np.int16)
    queries, keys = random.integers(300, size=asked), random.integers(300, size=offered)
    log_weights, out = 3 * random.random(offered, np.float32), np.empty((asked, 128), np.float32)
    kernels.attend(triples, queries, keys, log_weights, out)

    query, key, value = triples.reshape(300, 3, 2, 64).transpose(1, 2, 0, 3) * kernels.SHORT_STEP
    weights = softmax(query[:, queries] @ key[:, keys].swapaxes(1, 2) / 8 + log_weights, axis=2)
    assert relative_error(out, np.hstack(weights @ value[:, keys])) < 0.01


@pytest.mark.parametrize("add", [False, True])
@pytest.mark.parametrize("first", FIRST)
def test_a_layer_over_more_rows_than_a_batch(first, add):
    random, count = np.random.default_rng(0), kernels.BATCH + 13
    layer = Layer(random.normal(0, 1 / 16, (256, 128)), random.normal(0, 0.3, 128))
    x, out = (3 * random.standard_normal((count, width), np.float32) for width in (256, 128))
    before = out * add
    kernels.linear(x, *on_avx2.pack(layer), first, add, out)
    assert relative_error(out - before, FIRST[first](x) @ layer.weight + layer.bias) < 0.03
