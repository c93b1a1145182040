"""The terminal: results on stdout; progress and warnings on stderr."""

import json
from collections.abc import Iterable, Sequence

from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.table import Table
from rich.text import Text

NAME_ROOM = 12
NAMED_IMAGES = 5

# Names of files and classes are printed as they are, never read as markup.
out = Console(markup=False, emoji=False, highlight=False)
err = Console(markup=False, emoji=False, highlight=False, stderr=True)
warned: list[str] = []
"""The warnings of this command so far."""


def say(text: str) -> None:
    """Print a line of the result."""
    out.print(text, soft_wrap=True)


def note(text: str, label: str = "", style: str = "bold yellow") -> None:
    """Print a remark or, with a label, a warning or an error."""
    err.print(Text.assemble((label and f"{label}: ", style), text), soft_wrap=True)


def warn(message: object, *_: object, **__: object) -> None:
    """Print a warning, as `warnings.showwarning` would, and keep it in `warned`."""
    warned.append(str(message))
    note(str(message), "Warning")


def error(cause: object) -> None:
    """Print what went wrong."""
    note(str(cause), "Error", "bold red")


class Failures:
    """Prints the error of each file that fails, while the command goes on with the others."""

    count = 0

    def __call__(self, cause: object) -> None:
        self.count += 1
        error(cause)

    def exit_status(self) -> int:
        """1, with a reminder, if any failed."""
        if self.count:
            error(f"{plural(self.count, 'input')} could not be searched; see above")
        return 1 if self.count else 0


def print_json(result: object) -> None:
    """Print one JSON document, for programs."""
    out.out(json.dumps(result, indent=2))


def table(header: Sequence[str], rows: Iterable[Sequence[object]], names: int = 1) -> None:
    """Print a table whose first `names` columns hold words, and the others figures."""
    tight = len("  ".join(header)) + NAME_ROOM > out.width
    grid = Table(box=SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for title in header[:names]:
        grid.add_column(Text(title), overflow="fold")
    for title in header[names:]:
        # Where room is short, a title breaks between its words; a figure never does.
        grid.add_column(
            Text(title.replace(" ", "\n") if tight else title), justify="right", no_wrap=True
        )
    for row in rows:
        grid.add_row(*(Text(str(cell)) for cell in row))
    out.print(grid)


def percent(fraction: float | None) -> str:
    """A fraction in percent, or a dash for none."""
    return "-" if fraction is None else f"{100 * fraction:.1f}"


def corners(box: Iterable[float]) -> str:
    """A box in whole pixels."""
    return " ".join(f"{edge:.0f}" for edge in box)


def plural(count: int, noun: str) -> str:
    """`1 image`, `2 images`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def warn_of_unfamiliar(names: Sequence[str]) -> None:
    """Say how many images are marked, and name the first."""
    from houghforest.io.results import UNLIKE

    if names:
        images = plural(len(names), "image") + (" is" if len(names) == 1 else " are")
        more = f" and {len(names) - NAMED_IMAGES:,} more" if names[NAMED_IMAGES:] else ""
        note(f"{images} {UNLIKE}: {', '.join(names[:NAMED_IMAGES])}{more}", "Warning")
