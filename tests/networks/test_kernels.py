"""The networks' own kernels, against plain arithmetic."""

import os
import subprocess
import sys

import numpy as np
import pytest
from scipy.special import erf, softmax

from houghforest.jit import cpu_features
from houghforest.networks.layer import CENTRE, GELU, NORM, NOTHING, Layer
from houghforest.networks.x86 import kernels, products
from houghforest.networks.x86.operations import Kernels, Packed

pytestmark = pytest.mark.skipif("avx2" not in cpu_features(), reason="needs AVX2")


FIRST = {
    NOTHING: lambda x: x,
    NORM: lambda x: x / np.sqrt(np.square(x).mean(1, keepdims=True)),
    CENTRE: lambda x: (x - x.mean(1, keepdims=True)) / x.std(1, keepdims=True),
    GELU: lambda x: x * (1 + erf(x / 2**0.5)) / 2,
}


def relative_error(found, expected):
    return (np.linalg.norm(found - expected, axis=1) / np.linalg.norm(expected, axis=1)).max()


@pytest.mark.parametrize("seed", range(6))
def test_sixteen_bit_sums_are_exact_even_for_parallel_operands(seed):
    random = np.random.default_rng(seed)
    weight = random.normal(size=(384, 32)) ** (1 + seed % 3) * (random.random((384, 1)) < 0.9**seed)
    weight[:, 0], weight[:, 1], weight[:, 2] = 1, np.arange(384) < 128, np.arange(384) % 4 < 2
    rows = np.vstack([weight.T, -weight.T, np.zeros((8, 384))], dtype=np.float32, casting="unsafe")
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


@pytest.mark.parametrize("head", [64, 96])
@pytest.mark.parametrize(("asked", "offered"), [(1, 1), (5, 37), (70, 256), (7, 3001)])
def test_attention(asked, offered, head):
    random = np.random.default_rng(asked)
    triples = 2 * random.standard_normal((300, 3 * 2 * head), np.float32)
    queries, keys = (random.integers(-1, 300, (3, count)) for count in (asked, offered))
    log_weights, shorts = 3 * random.random(keys.shape, np.float32), kernels.shorts(triples)
    out = Kernels(shares=2).attend(shorts, shorts, queries, keys, log_weights, head)

    query, key, value = (
        np.r_[triples, 0 * triples[:1]].reshape(-1, 3, 2, head).transpose(1, 2, 0, 3)
    )
    logits = query[:, queries] @ key[:, keys].swapaxes(2, 3) / head**0.5 + log_weights[:, None]
    expected = np.concatenate(softmax(logits, axis=3) @ value[:, keys], 2).reshape(out.shape)
    assert np.linalg.norm(out - expected) < 0.015 * np.linalg.norm(expected)


@pytest.mark.parametrize("add", [False, True])
@pytest.mark.parametrize("first", FIRST)
def test_a_layer_over_more_rows_than_a_batch(first, add):
    random, count = np.random.default_rng(0), kernels.BATCH + 13
    layer = Layer(random.normal(0, 1 / 16, (288, 96)), random.normal(0, 0.3, 96))
    x, out = (1 + 3 * random.standard_normal((count, width), np.float32) for width in (288, 96))
    before = out * add
    kernels.linear(x, *Packed.of(layer), first, add, out)
    assert relative_error(out - before, FIRST[first](x) @ layer.weight + layer.bias) < 0.03


@pytest.mark.parametrize("features", [{"avx", "avx2"}, {"avx", "avx2", "avxvnni"}])
def test_the_products_in_the_instructions_of_lesser_processors(features):
    if not features <= cpu_features():
        pytest.skip("this processor lacks them")
    lesser = {
        "NUMBA_CPU_NAME": "x86-64",
        "NUMBA_CPU_FEATURES": ",".join(f"+{x}" for x in sorted(features)),
    }
    command = [sys.executable, "-m", "pytest", __file__, "-k", "sums_are_exact or of_shorts"]
    run = subprocess.run(
        command, env=os.environ | lesser, capture_output=True, text=True, check=False
    )
    assert run.returncode == 0, run.stdout
