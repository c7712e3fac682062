"""The outcome of comparing two models."""

import collections
import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from tf_plugin._text.terminal import one_line, printable, some_of, table

Status = Literal["passed", "failed", "unchecked"]
Kind = Literal["signature", "function", "gradient", "state"]

NOT_RUN = "not run: both models apply the same ops to the same operands"

_STATUSES: tuple[Status, ...] = ("passed", "failed", "unchecked")
_WORST_LAST: tuple[Status, ...] = ("passed", "unchecked", "failed")
_OTHER_KINDS = {"function": "Other functions", "gradient": "Gradients", "state": "Stored state"}
_MOST_NAMES = 3
_MOST_BRANCHES = 10
_HOW_TO_SUPPLY_INPUTS = (
    "supply real inputs with --inputs FILE (inputs= in Python): an .npz file, a TFRecord file "
    "or the JSON body of a predict request"
)


class Verdict(NamedTuple):
    status: Status
    reason: str = ""
    largest_difference: float = 0.0
    unreached: tuple[str, ...] = ()


def worst_of(verdicts: Iterable[Verdict]) -> Verdict:
    """Stops at the first failure."""
    seen = [Verdict("passed")]
    for verdict in verdicts:
        seen.append(verdict)
        if verdict.status == "failed":
            break
    worst = max(seen, key=lambda each: _WORST_LAST.index(each.status))
    return worst._replace(largest_difference=max(each.largest_difference for each in seen))


@dataclass(frozen=True)
class Check:
    """One part of the two models, compared."""

    subject: str  # such as "signature serving_default" or "gradients of function dense.call"
    status: Status
    reason: str = ""
    largest_difference: float = 0.0
    kind: Kind = "function"
    signature: str = ""  # A signature has a check for each loader.
    unreached: tuple[str, ...] = ()  # branches


@dataclass(frozen=True)
class Verification:
    """True if the two models can be taken for the same. If not, `problem()` says why."""

    checks: tuple[Check, ...]
    tolerance: float
    strict: bool = False
    notes: tuple[str, ...] = ()

    def having(self, status: str) -> list[Check]:
        return [check for check in self.checks if check.status == status]

    @property
    def largest_difference(self) -> float:
        return max((check.largest_difference for check in self.checks), default=0.0)

    @property
    def signatures(self) -> dict[str, Status]:
        """The worst status of each one's checks."""
        found: dict[str, Status] = {}
        for status in _WORST_LAST:
            found |= {each.signature: status for each in self.having(status) if each.signature}
        return dict(sorted(found.items()))

    def problem(self) -> str | None:
        """Why the two cannot be taken for the same, in one line."""
        if failed := self.having("failed"):
            return f"{len(failed)} of {len(self.checks)} checks failed, first {_told(failed[0])}"
        unchecked = self.having("unchecked")
        if all(each.kind not in ("signature", "function") for each in self.having("passed")):
            if not unchecked:
                return "nothing could be checked (there is no signature or function)"
            return f"nothing could be checked ({_told(unchecked[0])}): {_HOW_TO_SUPPLY_INPUTS}"
        if self.strict and not self.signatures:
            return "no signature was checked, since the model has none"
        if self.strict and (left := [each for each in unchecked if each.signature]):
            return f"a signature is unchecked ({_told(left[0])}): {_HOW_TO_SUPPLY_INPUTS}"
        return None

    def __bool__(self) -> bool:
        return self.problem() is None

    def to_dict(self) -> dict[str, Any]:
        totals = {"largest_difference": self.largest_difference, "signatures": self.signatures}
        counts = {status: len(self.having(status)) for status in _STATUSES}
        return counts | totals | dataclasses.asdict(self)

    def __str__(self) -> str:
        subjects = collections.defaultdict(list)
        for check in self.having("failed") + self.having("unchecked"):
            subjects[check.status, check.reason].append(check.subject)
        rows = [
            [status, "\n".join(some_of(names, _MOST_NAMES)), reason]
            for (status, reason), names in subjects.items()
        ]
        lines = [f"Note: {one_line(note)}" for note in self.notes]
        lines += [table(["", "What", "Why"], rows, ()), ""] if rows else []
        if branches := list(dict.fromkeys(b for each in self.checks for b in each.unreached)):
            lines.append("No input reached these branches:")
            lines += [f"  {line}" for line in some_of(branches, _MOST_BRANCHES)] + [""]
        if proved := sum(each.reason == NOT_RUN for each in self.checks):
            lines.append(f"Of the gradients that passed, {proved} were {NOT_RUN}.")
        lines.append(
            f"Checks: {_counted([each.status for each in self.checks])}. The largest difference "
            f"is {self.largest_difference:.3g}; the relative tolerance is {self.tolerance:g}."
        )
        return printable("\n".join([*lines, self._last_line()]))

    def _last_line(self) -> str:
        statuses = list(self.signatures.values())
        parts = [f"Signatures: {_counted(statuses)}."]
        for kind, title in _OTHER_KINDS.items():
            found = [each.status for each in self.checks if each.kind == kind]
            if found or kind == "function":
                parts.append(f"{title}: {_counted(found)}.")
        if not statuses:
            parts.append("No signature was checked, since the model has none.")
        elif set(statuses) == {"unchecked"}:
            parts.append(f"No signature was checked: {_HOW_TO_SUPPLY_INPUTS}.")
        return " ".join(parts)


def _told(check: Check) -> str:
    return one_line(f"{check.subject}: {check.reason}")


def _counted(statuses: list[Status]) -> str:
    return ", ".join(f"{statuses.count(status)} {status}" for status in _STATUSES)
