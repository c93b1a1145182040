"""`-` as an input or an output of `predict`. Readers and writers need files, so each has one."""

import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from houghforest.cli.outputs import Outputs
from houghforest.errors import InputError

PIPE = Path("-")


@contextmanager
def piped(inputs: Sequence[Path], outputs: Outputs) -> Iterator[tuple[list[Path], Outputs]]:
    """The same with temporary files, of which the output goes to stdout when the block ends."""
    if PIPE not in (*inputs, *outputs.paths):
        yield list(inputs), outputs
        return
    from houghforest.io.writers import LAYOUTS

    if PIPE in inputs and len(inputs) > 1:
        raise InputError("- reads one image from the standard input, and takes no other inputs")
    if outputs.overlays == PIPE or outputs.paths.count(PIPE) > 1:
        raise InputError("only one of -o, --counts and --measurements can be -")
    with TemporaryDirectory() as folder:
        source, suffix = Path(folder, "stdin"), LAYOUTS[outputs.format or "coco"].suffix
        if PIPE in inputs:
            with source.open("wb") as file:
                shutil.copyfileobj(sys.stdin.buffer, file)
        targets: dict[str, Any] = {
            name: Path(folder, f"stdout{suffix if name == 'output' else '.csv'}")
            for name in ("output", "counts", "measurements")
            if getattr(outputs, name) == PIPE
        }
        yield [source] if PIPE in inputs else list(inputs), replace(outputs, **targets)
        for target in targets.values():
            with target.open("rb") as file:
                shutil.copyfileobj(file, sys.stdout.buffer)
            sys.stdout.flush()
