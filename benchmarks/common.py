"""What the benchmarks share: where the data is, a CPU clock, and tables."""

import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, TypeVar
from unittest import mock

from cyclopts import Parameter

import houghforest as hf
from houghforest.runtime import Runtime

Result = TypeVar("Result")
Names = Annotated[tuple[str, ...], Parameter(consume_multiple=True, negative=())]
"""An option that takes several words: `--sets bccd pennfudan`."""

SHARED = Path(os.environ.get("HOUGHFOREST_SHARED", Path(__file__).parents[2] / "shared"))

FEW = 30
"""The training images of a user who has labelled for an hour or so."""

TESTED = 30
"""The test images of the studies that train many models."""

FEW_SHOT_SETS = ("pennfudan", "bccd", "dsb2018", "deeppcb", "nwpu_vhr10", "aquarium")
"""The sets with a hundred training images or more."""

TWELVE = (*FEW_SHOT_SETS, "facades", "tomato", "grapes", "kangaroo", "agar", "magnetic_tile")
"""The sets that are reported from `FEW` images. The literature's sets use their whole split."""


def data_folder(name: str = "") -> Path:
    """The folder of one data set, or of them all."""
    folder = SHARED / "data" / name
    if not folder.is_dir():
        raise SystemExit(f"{folder} is missing; HOUGHFOREST_SHARED names the folder above data/")
    return folder


def detection_sets() -> list[str]:
    """Every set that is labelled with boxes."""
    return sorted(path.parent.name for path in data_folder().glob("*/train.json"))


def read_split(name: str, split: str) -> "hf.Dataset":
    """One split of a set: its COCO file, or else its list of label images."""
    coco = data_folder(name) / f"{split}.json"
    return hf.read_dataset(coco if coco.exists() else coco.with_suffix(".txt"))


def timed(work: Callable[[], Result]) -> tuple[Result, float]:
    """The result of `work`, and the CPU seconds that it took on all threads."""
    start = time.process_time()
    result = work()
    return result, time.process_time() - start


@contextmanager
def empty_cache() -> Iterator[None]:
    """Hide the features of earlier runs, which would flatter a timing."""
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.dict(os.environ, HOUGHFOREST_CACHE=folder),
    ):
        yield


@contextmanager
def remembering() -> Iterator[None]:
    """Keep the features of test images in the cache too, for studies that search them often."""
    with mock.patch("houghforest.estimator.Runtime", lambda *x, **_: Runtime(*x, remember=True)):
        yield


def percent(fractions: Iterable[float]) -> str:
    """The mean in percent, with the standard deviation where there are several.

    >>> percent([0.5, 0.7])
    '60.0 ± 14.1'
    """
    values = [100 * fraction for fraction in fractions]
    spread = f" ± {statistics.stdev(values):.1f}" if len(values) > 1 else ""
    return f"{statistics.fmean(values):.1f}{spread}"


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each row as soon as it is ready."""
    print("| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|", flush=True)
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
