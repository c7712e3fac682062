"""What the passes did, and what they left alone."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class Remark:
    """What a pass did to `name`, or with a `reason`, why it left that alone."""

    pass_name: str
    kind: str  # "node", "loop", "function", "unused_function", "call", "constant", "block", "model"
    name: str
    twin: str  # what took its place, or what it looks like
    op: str  # of a node
    function: str  # whose body it is in; empty in the main graph
    heavy: bool  # it is a heavy op, or keeps heavy ops apart
    reason: str  # a stable code, such as "stateful"; empty for what was done
    explanation: str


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
    remarks: tuple[Remark, ...] = ()  # both of those, and all other changes

    def __repr__(self) -> str:
        return (
            f"<Stats: {self.nodes_before} -> {self.nodes_after} nodes, "
            f"{len(self.merges)} merges, {len(self.refusals)} refusals>"
        )


def stats_from_native(stats: Any) -> Stats:
    before, after, rows = stats
    remarks = tuple(Remark(*row) for row in rows)
    merges = (r for r in remarks if r.twin and not r.reason)
    refusals = (r for r in remarks if r.reason)
    return Stats(
        before,
        after,
        tuple(Merge(r.kind, r.name, r.twin, r.op, r.function) for r in merges),
        tuple(
            Refusal(r.kind, r.name, r.twin, r.op, r.function, r.reason, r.explanation)
            for r in refusals
        ),
        remarks,
    )
