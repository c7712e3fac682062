"""What one run of the optimizer merged, and what it refused to."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Merge:
    """`name` was merged into `into`."""

    kind: str  # "node", "loop" or "function"
    name: str
    into: str
    op: str  # of a node
    function: str  # whose body it is in; empty in the main graph


@dataclass(frozen=True)
class Refusal:
    """`name` looks like `twin` but stays. With no twin, it affects the whole graph or loop."""

    kind: str
    name: str
    twin: str
    op: str
    function: str
    reason: str  # a stable code, such as "stateful"
    explanation: str


@dataclass(frozen=True, repr=False)
class Stats:
    nodes_before: int  # in the main graph
    nodes_after: int
    merges: tuple[Merge, ...]
    refusals: tuple[Refusal, ...]

    def __repr__(self) -> str:
        return (
            f"<Stats: {self.nodes_before} -> {self.nodes_after} nodes, "
            f"{len(self.merges)} merges, {len(self.refusals)} refusals>"
        )


def stats_from_native(stats: Any) -> Stats:
    return Stats(
        stats.nodes_before,
        stats.nodes_after,
        tuple(Merge(d.kind, d.name, d.twin, d.op, d.function) for d in stats.merges),
        tuple(
            Refusal(d.kind, d.name, d.twin, d.op, d.function, d.reason, d.explanation)
            for d in stats.refusals
        ),
    )
