"""Explains the wait while Numba compiles."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from numba.core import event

NOTICE = "Compiling for this computer. This can take a minute, and happens only once."


class _FirstCompilation(event.Listener):
    def __init__(self, tell: Callable[[str], None]) -> None:
        self.tell, self.told = tell, False

    def on_start(self, _: event.Event) -> None:
        if not self.told:
            self.told = True
            self.tell(NOTICE)

    def on_end(self, _: event.Event) -> None:
        pass


def compile_notice(tell: Callable[[str], None]) -> AbstractContextManager[object]:
    """While open, `tell` is called once if any kernel is not yet in Numba's cache."""
    return event.install_listener("numba:compile", _FirstCompilation(tell))
