import numpy as np

from houghforest.regions.fisher import Vocabulary


def test_sums_match_a_walk_over_the_patches():
    random = np.random.default_rng(0)
    patches, regions = random.normal(size=(300, 6)).astype(np.float32), random.integers(3, size=300)
    vocabulary, expected = Vocabulary.learn(patches, 4, 5, random), np.zeros((3, 5, 2, 4))
    for row, region in zip(vocabulary.projection(patches), regions, strict=True):
        word = np.linalg.norm(row - vocabulary.words, axis=1).argmin()
        residual = (row - vocabulary.words[word]) / vocabulary.spread[word]
        expected[region, word] += residual, (residual**2 - 1) / 2
    found = vocabulary.sums(patches, regions, 3)
    np.testing.assert_allclose(found, expected.reshape(3, -1), atol=1e-3)
