"""DINOv2's transformer, in the three operations that a runtime must supply."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Protocol, TypeVar

from houghforest.networks.layer import GELU, NORM, NOTHING

Tensor = TypeVar("Tensor")

HEAD_WIDTH = 64

NORMED_STEP = 1 / 28
"""After the norm a channel is near N(0, 1); a byte then spans 4.5 deviations to each side."""


class Operations(Protocol[Tensor]):
    """On tensors that have a row for each token, the global ones first."""

    def linear(
        self, x: Tensor, layer: Any, first: int = NOTHING, plus: Tensor | None = None
    ) -> Tensor:
        """`first(x) @ weight + bias + plus`."""

    def attend(self, triples: Tensor) -> Tensor:
        """Attention within `attention.Windows`, from each token's query, key and value."""

    def tap(self, x: Tensor) -> Tensor:
        """The normed tokens as int8, in units of `NORMED_STEP`."""


def forward(
    ops: Operations[Tensor], x: Tensor, blocks: Iterable[Sequence], taps: Sequence[int]
) -> Iterator[Tensor]:
    """The output of each tapped block. A block has the layers of `folded.Block`."""
    for number, (triple, mix, widen, narrow) in enumerate(blocks, 1):
        x = ops.linear(ops.attend(ops.linear(x, triple, NORM)), mix, plus=x)
        x = ops.linear(ops.linear(x, widen, NORM), narrow, GELU, plus=x)
        if number in taps:
            yield ops.tap(x)
