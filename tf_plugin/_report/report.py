"""The findings, with their forms as text, JSON and a page."""

import dataclasses
import json

from tf_plugin._report import tables
from tf_plugin._report.findings import Findings
from tf_plugin._text.terminal import one_line, printable, table

_MOST_ROWS = 10


@dataclasses.dataclass(frozen=True, repr=False)
class Report(Findings):
    """`str()` gives the tables that `tf-plugin report` prints."""

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self))

    def to_html(self) -> str:
        """One self-contained page."""
        from tf_plugin._report.page import render  # Its layout library imports NumPy.

        return render(self)

    def __str__(self) -> str:
        notes = [f"Note: {note}" for note in self.notes]
        if tables.is_empty(self):
            return printable("\n".join([tables.nothing_to_gain(self), *notes]))
        parts = [f"{self.model}: {tables.heading(self)}"]
        parts += [f"  {one_line(each.command)}\n      {each.summary}" for each in self.gains]
        for section in tables.sections(self):
            parts.append(f"\n{section.title}. {section.summary}")
            if section.rows:
                parts.append(
                    table(section.columns, section.rows[:_MOST_ROWS], range(section.numeric))
                )
            if (hidden := len(section.rows) - _MOST_ROWS) > 0:
                parts.append(f"... and {hidden:,} more, which --json and --html list.")
        return printable("\n".join(parts + ([""] if notes else []) + notes))

    def __repr__(self) -> str:
        return (
            f"<Report on {self.model}: {len(self.duplicate_work)} of duplicate work, "
            f"{len(self.repeated_code)} of code, {len(self.repeated_constants)} of constants>"
        )
