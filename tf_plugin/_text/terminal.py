"""Lines and tables of plain text."""

import contextlib
import io
import shutil
from collections.abc import Container, Iterable, Iterator, Sequence

from rich import box
from rich.console import Console
from rich.table import Table


def printable(text: str) -> str:
    """Spells out the control characters that a terminal would obey."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def one_line(text: str) -> str:
    return printable(text).replace("\n", r"\n")


def some_of(names: Sequence[str], most: int) -> list[str]:
    rest = [f"and {len(names) - most:,} more"] if len(names) > most else []
    return [*map(one_line, names[:most]), *rest]


@contextlib.contextmanager
def errors_in_one_line() -> Iterator[None]:
    """Whatever the names in them hold."""
    try:
        yield
    except ValueError as error:
        if one_line(str(error)) == str(error):
            raise
        raise ValueError(one_line(str(error))) from None


def table(columns: Sequence[str], rows: Iterable[Sequence[str]], numeric: Container[int]) -> str:
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, column in enumerate(columns):
        grid.add_column(column, justify="right" if index in numeric else "left", overflow="fold")
    for row in rows:
        grid.add_row(*map(printable, row))
    output = io.StringIO()
    Console(
        file=output,
        width=shutil.get_terminal_size((140, 24)).columns,
        color_system=None,
        force_jupyter=False,
        markup=False,
        emoji=False,
    ).print(grid)
    return "\n".join(line.rstrip() for line in output.getvalue().splitlines())
