"""Gradient descent for the small networks: Adam, with decoupled weight decay."""

from collections.abc import Sequence

import numpy as np

from houghforest.data.arrays import Floats
from houghforest.jit import kernel

WARM_UP = 15


class Adam:
    """Changes `layers` in place, at rates that warm up and then fall to zero over `steps`.

    Args:
        layers: Contiguous float32 arrays.
        rates: For each layer, about how far a value moves in a step at the start.
        decays: For each layer, the share of a value that is lost in such a step.
        steps: How often `step` will be called.
    """

    def __init__(
        self, layers: Sequence[Floats], rates: Sequence[float], decays: Sequence[float], steps: int
    ) -> None:
        moments = [np.zeros((2, layer.size), np.float32) for layer in layers]
        self._layers = list(zip(layers, moments, rates, decays, strict=True))
        self._steps, self._done = steps, 0

    def step(self, gradients: Sequence[Floats]) -> None:
        pace = min((self._done + 1) / WARM_UP, 1) * (1 - self._done / self._steps)
        self._done += 1
        unbiased = pace * (1 - 0.99**self._done) ** 0.5
        for (layer, moments, rate, decay), gradient in zip(self._layers, gradients, strict=True):
            _update(layer.ravel(), gradient.ravel(), moments, rate * unbiased, decay * pace)


@kernel
def _update(values: Floats, gradient: Floats, moments: Floats, stride: float, decay: float) -> None:
    single, mean, power = np.float32, moments[0], moments[1]
    for i in range(len(values)):
        # The tiny term keeps the moments of a dead unit from becoming denormal, which is slow.
        slope = gradient[i] + single(1e-12)
        mean[i] += single(0.1) * (slope - mean[i])
        power[i] += single(0.01) * (slope * slope - power[i])
        change = single(stride) * mean[i] / (np.sqrt(power[i]) + single(1e-6))
        values[i] -= change + single(decay) * values[i]
