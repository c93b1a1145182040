"""What a command shows on stderr while it works."""

from collections.abc import Iterator
from contextlib import contextmanager

from numba.core import event

from houghforest.cli import console
from houghforest.runtime import Progress

COMPILING = "Compiling for this computer. This can take a minute, and happens only once."


@contextmanager
def showing_progress() -> Iterator[Progress]:
    """Gives a `Progress` that shows a bar for each step, or a line for each in a log."""
    display = _bars() if console.err.is_terminal else _lines()
    with event.install_listener("numba:compile", _CompileNotice()), display as progress:
        yield progress


class _CompileNotice(event.Listener):
    """Speaks once, if any kernel is not yet in Numba's cache."""

    told = False

    def on_start(self, _: event.Event) -> None:
        if not self.told:
            self.told = True
            console.note(COMPILING)

    def on_end(self, _: event.Event) -> None:
        pass


@contextmanager
def _lines() -> Iterator[Progress]:
    begun = set()

    def show(step: str, done: int, total: int) -> None:
        if step not in begun:
            begun.add(step)
            console.note(f"{step} ...")

    yield show


@contextmanager
def _bars() -> Iterator[Progress]:
    from rich import progress as ui

    bars = ui.Progress(
        ui.SpinnerColumn(),
        ui.TextColumn("{task.description}", markup=False),
        ui.BarColumn(),
        ui.TaskProgressColumn(),
        ui.TimeElapsedColumn(),
        console=console.err,
        transient=True,
        # Rich would otherwise send results to stderr, even where stdout is a file.
        redirect_stdout=console.out.is_terminal,
    )
    tasks: dict[str, ui.TaskID] = {}

    def show(step: str, done: int, total: int) -> None:
        if step not in tasks:
            # Not sooner, or the empty display would wipe out the bar of a download.
            bars.start()
            tasks[step] = bars.add_task(step, total=None)
        bars.update(tasks[step], completed=done, total=total or None)

    try:
        yield show
    finally:
        if tasks:
            bars.stop()
