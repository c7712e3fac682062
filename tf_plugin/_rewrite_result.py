"""What a rewrite did to a model's files."""

import dataclasses
import json
from dataclasses import dataclass

from tf_plugin._terminal import printable, table
from tf_plugin._verification.findings import Verification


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

    def to_json(self) -> str:
        fields = dataclasses.asdict(self)
        fields["verification"] = self.verification and self.verification.to_dict()
        return json.dumps(fields, indent=2)

    def __str__(self) -> str:
        sizes = zip(
            ("Graph file, bytes", "Functions", "Nodes"),
            dataclasses.astuple(self.before),
            dataclasses.astuple(self.after),
            strict=True,
        )
        rows = [[name, f"{a:,}", f"{b:,}", f"{b / a:.2f}" if a else "-"] for name, a, b in sizes]
        counts = {
            "Values merged": self.merged_values,
            "Calls inlined": self.inlined_calls,
            "Functions merged": self.merged_functions,
            "Constants shared": self.shared_constants,
            "Blocks outlined": self.outlined_blocks,
        }
        done = " ".join(f"{name}: {count:,}." for name, count in counts.items() if count)
        lines = [] if self.verification is None else [str(self.verification), ""]
        lines += [f"Note: {note}" for note in self.notes]
        lines += [f"Wrote {self.destination}", done or "There was nothing to merge.", ""]
        lines.append(table(["", "Before", "After", "Ratio"], rows, range(1, 4)))
        return printable("\n".join(lines))
