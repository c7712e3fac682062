"""What `profile` found."""

import collections
import dataclasses
from dataclasses import dataclass

from tf_plugin._runtime.source_lines import SourceLine


@dataclass(frozen=True)
class Repeat:
    kind: str  # as of DuplicateWork
    ms: float  # of each call; always an estimate
    remedy: str
    lines: tuple[SourceLine, ...]  # of both twins, or the one line
    scope: str
    ops: dict[str, int]

    def plus(self, other: "Repeat") -> "Repeat":
        ops = collections.Counter(self.ops) + collections.Counter(other.ops)
        return dataclasses.replace(self, ms=self.ms + other.ms, ops=dict(ops))


@dataclass(frozen=True)
class ProfiledFunction:
    name: str
    called_at: SourceLine | None
    calls: int
    ms: float  # measured: the median call
    ms_with_plugin: float  # with `enable()`, and the cache if a repeat names it
    prediction: str  # "measured" or "estimated"
    mode: str  # "graph", "xla" or "partly xla"
    repeats: tuple[Repeat, ...]

    @property
    def saved_ms(self) -> float:
        """By all remedies, edits too."""
        return sum(each.ms for each in self.repeats)
