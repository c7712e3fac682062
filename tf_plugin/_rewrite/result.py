"""What a rewrite did to a model's files."""

import dataclasses
import json
from dataclasses import dataclass, field

from tf_plugin._remarks import Remark
from tf_plugin._text.terminal import one_line, printable, table
from tf_plugin._verify.findings import Verification

_MOST_ROWS = 10


@dataclass(frozen=True)
class ModelSize:
    bytes: int  # of the graph's file; the variables do not change
    functions: int
    nodes: int  # in function bodies too


@dataclass(frozen=True)
class OptimizedModel:
    source: str
    destination: str
    before: ModelSize
    after: ModelSize
    merged_values: int
    inlined_calls: int
    merged_functions: int
    shared_constants: int  # copies that became a reference
    outlined_blocks: int  # copies that became a call
    notes: tuple[str, ...]  # what was left alone, and why
    verification: Verification | None
    # Each pass's counters, such as the five above.
    counts: dict[str, int] = field(default_factory=dict, repr=False, hash=False)
    remarks: tuple[Remark, ...] = field(default=(), repr=False)

    def to_json(self) -> str:
        fields = dataclasses.asdict(self)
        fields |= fields.pop("counts")
        fields["verification"] = None if self.verification is None else self.verification.to_dict()
        return json.dumps(fields, indent=2)

    def __str__(self) -> str:
        sizes = zip(
            ("Graph file, bytes", "Functions", "Nodes"),
            dataclasses.astuple(self.before),
            dataclasses.astuple(self.after),
            strict=True,
        )
        rows = [[name, f"{a:,}", f"{b:,}", f"{b / a:.2f}" if a else "-"] for name, a, b in sizes]
        done = " ".join(
            f"{' '.join(reversed(key.split('_', 1))).capitalize()}: {count:,}."
            for key, count in self.counts.items()
            if count
        )
        lines = [] if self.verification is None else [str(self.verification), ""]
        lines += _skipped_heavy_work(self.remarks)
        lines += [f"Note: {one_line(note)}" for note in self.notes]
        lines += [f"Wrote {self.destination}", done or "There was nothing to merge.", ""]
        lines.append(table(["", "Before", "After", "Ratio"], rows, range(1, 4)))
        return printable("\n".join(lines))


def _skipped_heavy_work(remarks: tuple[Remark, ...]) -> list[str]:
    groups: dict[tuple[str, str], list[Remark]] = {}
    for remark in remarks:
        if remark.heavy and remark.reason:
            groups.setdefault((remark.reason, remark.op), []).append(remark)
    if not groups:
        return []
    rows = [
        [f"{len(group):,}", op or group[0].kind, group[0].name, f"{reason}: {group[0].explanation}"]
        for (reason, op), group in sorted(groups.items(), key=lambda item: -len(item[1]))
    ]
    return [
        "Left alone, though heavy work may repeat there (--json lists all):",
        table(["Count", "Op", "Such as", "Why"], rows[:_MOST_ROWS], [0]),
        "",
    ]
