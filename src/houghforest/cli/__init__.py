"""The command line. Each command parses, calls the library and prints.

A command's module imports the library inside its function, so that `--help` answers at once.
"""

import gc
import importlib
import io
import os
import sys
import warnings
from collections.abc import Sequence

from cyclopts import App, Parameter

from houghforest.cli import console
from houghforest.errors import InputError, InputWarning

COMMANDS = (
    "label",
    "demo",
    "train",
    "predict",
    "count",
    "serve",
    "evaluate",
    "inspect",
    "explain",
    "votes",
    "suggest",
)
INTERRUPTED = 130

app = App(
    name="houghforest",
    help="Find, outline and count objects from a few dozen labelled images.",
    help_format="plaintext",  # Markdown would import a parser and a highlighter.
    default_parameter=Parameter(negative=()),
    suppress_keyboard_interrupt=False,
    result_action="return_int_as_exit_code_else_zero",
)
app.register_install_completion_command()
for position, name in enumerate(COMMANDS):
    module = importlib.import_module(f"{__name__}.{name}")
    app.command(getattr(module, name), sort_key=position)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Redirected on Windows, the output has an encoding that lacks most letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    console.warned.clear()
    try:
        with warnings.catch_warnings(action="default", category=InputWarning):
            warnings.showwarning = console.warn
            warnings.filterwarnings("ignore", ".*decompression bomb")  # We have our own limit.
            return app(arguments)
    except (InputError, OSError) as error:
        console.error(error)
        return 1
    except KeyboardInterrupt:
        console.note("Stopped.")
        return INTERRUPTED


def run() -> None:
    """The program's entry point."""
    # Imports make very many objects that last, and searching them for cycles slows a short run.
    gc.set_threshold(50_000)
    status = main()
    gc.freeze()
    if status == INTERRUPTED:
        # Temporary files are gone by now, and an ordinary exit would wait for busy threads.
        sys.stdout.flush()
        os._exit(status)
    sys.exit(status)
