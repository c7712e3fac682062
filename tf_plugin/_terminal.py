"""Tables of plain text, and a report as such tables."""

import io
import shutil
from collections.abc import Container, Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from tf_plugin import _tables
from tf_plugin._findings import Report

_MOST_ROWS = 10


def printable(text: str) -> str:
    """Spells out the control characters that a terminal would obey."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def render(report: Report) -> str:
    notes = [f"Note: {note}" for note in report.notes]
    if _tables.is_empty(report):
        return printable("\n".join([_tables.nothing_to_gain(report), *notes]))
    parts = [f"{report.model}: {_tables.heading(report)}"]
    for section in _tables.sections(report):
        parts.append(f"\n{section.title}. {section.summary}")
        if section.rows:
            parts.append(table(section.columns, section.rows[:_MOST_ROWS], range(section.numeric)))
        if (hidden := len(section.rows) - _MOST_ROWS) > 0:
            parts.append(f"... and {hidden:,} more, which --json and --html list.")
    return printable("\n".join(parts + ([""] if notes else []) + notes))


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
