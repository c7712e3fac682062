"""What the graphs alone say of one part of the two models. cc/report/unfolding.h has the method."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

REORDERED = "its reads and writes are ordered differently, which a run shows only by luck"


class Branch(NamedTuple):
    function: str
    node: str
    kind: str
    side: int
    number: int

    def __str__(self) -> str:
        if self.kind == "loop":
            way = "the body"
        elif self.kind.endswith("case"):
            way = f"case {self.side}"
        else:
            way = f"the {'true' if self.side else 'false'} side"
        return f"{way} of {self.node}" + (f" in {self.function}" if self.function else "")


class Feature(NamedTuple):
    input: int
    name: bytes
    dtype: int
    size: int
    is_repeated: bool
    is_required: bool
    in_feature_list: bool


@dataclass(frozen=True)
class Facts:
    """The defaults assume the worst."""

    unknown: str = ""  # why, if the graph could not be read
    values: int = -1
    gradients: int = -1
    outputs: list[int] = field(default_factory=list)
    writes: bool = True
    draws: int = 1
    unseeded_draws: int = 0
    branches: list[Branch] = field(default_factory=list)
    gradient_has_branches: bool = False
    unseen_effects: dict[int, str] = field(default_factory=dict)
    orders: set[int] = field(default_factory=set)
    functions: set[str] = field(default_factory=set)
    delicate_functions: set[str] = field(default_factory=set)
    placeholders: set[str] = field(default_factory=set)
    features: list[Feature] = field(default_factory=list)


def facts_from(unfold: Callable[[], dict[str, Any]]) -> Facts:
    try:
        facts = Facts(**unfold())
    except ValueError as error:
        return Facts(unknown=str(error))
    return dataclasses.replace(
        facts,
        branches=list(dict.fromkeys(map(Branch._make, facts.branches))),
        features=list(dict.fromkeys(map(Feature._make, facts.features))),
    )


class Code(NamedTuple):
    before: Facts
    after: Facts
    for_gradients: bool = False
    runs_others: bool = False  # The second is combined, and may run other models too.

    @property
    def has_same_values(self) -> bool:
        return self.before.values == self.after.values >= 0 and not self.is_reordered

    @property
    def is_reordered(self) -> bool:
        if self.runs_others:
            return not self.before.orders <= self.after.orders
        return not self.after.orders <= self.before.orders

    @property
    def is_same(self) -> bool:
        return self.has_same_values and (
            not self.for_gradients or self.before.gradients == self.after.gradients
        )

    @property
    def writes(self) -> bool:
        return self.before.writes or self.after.writes

    @property
    def draws(self) -> bool:
        return self.before.draws + self.after.draws > 0

    @property
    def loops(self) -> frozenset[tuple[str, str]]:
        """The original's, by function and node. A graph that cannot be followed counts as one."""
        if self.before.unknown:
            return frozenset([("", self.before.unknown)])
        return frozenset((b.function, b.node) for b in self.before.branches if b.kind == "loop")

    def differs_at(self, output: int) -> bool:
        old, new = (facts.outputs[output : output + 1] for facts in (self.before, self.after))
        return not old or old != new

    def changed_branches(self, side: int) -> list[Branch]:
        """Those of one model that must be reached, since the other has no equal."""
        own, other = (self.before, self.after) if side == 0 else (self.after, self.before)
        if self.is_same or (side == 1 and self.runs_others):
            return []
        if self.has_same_values:  # Any of them could hold the gradient that differs.
            return [branch for branch in own.branches if branch.kind != "select"]
        numbers = {branch.number for branch in other.branches}
        return [branch for branch in own.branches if branch.number not in numbers]

    def doubt(self) -> str | None:
        """A difference that runs would not show, however well they agree."""
        old, new = self.before, self.after
        if self.is_same:
            return None
        if unknown := old.unknown or new.unknown:
            return f"its graph cannot be followed ({unknown})"
        more = set() if self.runs_others else new.unseen_effects.keys() - old.unseen_effects.keys()
        if changed := sorted(more | (old.unseen_effects.keys() - new.unseen_effects.keys())):
            node = (old.unseen_effects | new.unseen_effects)[changed[0]]
            return f"the code differs at {node}, whose effect no result shows"
        if self.is_reordered:
            return REORDERED
        if not self.has_same_values and max(old.unseeded_draws, new.unseeded_draws) > 1:
            return "the code differs, and one seed for all its random ops could hide that"
        if self.for_gradients and (old.gradient_has_branches or new.gradient_has_branches):
            return "the code differs, and a custom gradient has branches"
        return None
