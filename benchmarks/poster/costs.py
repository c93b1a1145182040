"""Time and memory for each tree, beside the poster's and those of Gall's C++."""

import tracemalloc
from collections.abc import Callable, Iterator

from benchmarks import common
from benchmarks.poster.study import ONE_THREAD, Study
from houghforest.tiling.views import Picture
from houghforest.voting.published.independent import Independent, Patches

PATCHES = 50_000
IMAGE, IMAGES = (552, 400), 30
GALL_GROWTH, GALL_DETECTION = 399, 1.33
"""The seconds that Gall's program took: to grow one tree, and to run ten on `IMAGE`."""


def rows(study: Study, name: str) -> Iterator[list[str]]:
    """Training is a whole forest over its trees, with sampling, leaf votes and hard negatives."""
    trees, questions, data = study.trees, Patches(PATCHES // 2), study.data
    held = sum(example.grid.channels.nbytes for example in data.examples) / 2**20
    seconds, megabytes = _cost(lambda: Independent.train(data, questions, trees, study.random))
    yield [
        f"grow an independent tree, {PATCHES:,} patches",
        f"{seconds / trees:.2f} s",
        f"{megabytes:.0f} MB for the forest, and {held:.0f} MB of channels",
        f"312 s, 1.0 GB; C++ {GALL_GROWTH} s ({GALL_GROWTH * trees / seconds:.0f}x)",
    ]
    seconds, megabytes = _cost(lambda: study.grouped(study.reader))
    yield [
        "grow a grouped tree",
        f"{seconds / trees:.2f} s",
        f"{megabytes:.0f} MB for the forest",
        "187 s, 480 MB",
    ]

    cells, grouped = [side // study.tiling.cell for side in IMAGE], study.grouped(study.reader)
    samples, intensity = (
        common.read_split(name, "test")[:: 240 // IMAGES],
        study.training.images.intensity,
    )
    views = [
        Picture.of(x.read(), intensity).view((0, 0, *x.objects.size), IMAGE, cells) for x in samples
    ]
    grids, channels = _each(lambda view: study.features.extract(view, ONE_THREAD), views)
    leaf_maps, descent = _each(study.first.leaf_map, grids)
    first = descent + _each(study.independent.candidates, leaf_maps)[1]
    second = _each(grouped.candidates, leaf_maps)[1]
    yield [
        "test an independent tree, without channels",
        f"{1000 * first / trees:.2f} ms",
        "",
        "3.5 s",
    ]
    yield ["test a grouped tree", f"{1000 * second / trees:.2f} ms", "", "13.8 s"]
    yield [
        f"detect, {IMAGE[0]} x {IMAGE[1]}, one scale, {trees} trees, with channels",
        f"{1000 * (channels + first):.1f} ms",
        "",
        f"C++ {GALL_DETECTION} s with 10 trees ({GALL_DETECTION / (channels + first):.0f}x)",
    ]


def _cost(work: Callable[[], object]) -> tuple[float, float]:
    """CPU seconds, and the peak of the megabytes allocated. Tracing adds to the time."""
    tracemalloc.start()
    seconds = common.timed(work)[1]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak / 2**20


def _each(work: Callable, items: list) -> tuple[list, float]:
    """The results, and the mean CPU seconds of one in the best of three runs."""
    runs = [common.timed(lambda: list(map(work, items))) for _ in range(3)]
    return runs[0][0], min(seconds for _, seconds in runs) / len(items)
