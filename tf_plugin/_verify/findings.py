"""The outcome of comparing two models."""

import collections
import dataclasses
from dataclasses import dataclass
from typing import Any, Literal

from tf_plugin._text.terminal import printable, table

_STATUSES = ("passed", "failed", "unchecked")
_MOST_NAMES = 3


@dataclass(frozen=True)
class Check:
    subject: str  # such as "signature serving_default" or "gradients of function dense.call"
    status: Literal["passed", "failed", "unchecked"]
    reason: str = ""
    largest_difference: float = 0.0


@dataclass(frozen=True)
class Verification:
    checks: tuple[Check, ...]
    tolerance: float

    def having(self, status: str) -> list[Check]:
        return [check for check in self.checks if check.status == status]

    @property
    def largest_difference(self) -> float:
        return max((check.largest_difference for check in self.checks), default=0.0)

    def problem(self) -> str | None:
        """Why the two cannot be taken for the same, in one line."""
        if failed := self.having("failed"):
            first = f"{failed[0].subject}: {failed[0].reason}"
            return f"{len(failed)} of {len(self.checks)} checks failed, first {first}"
        if self.having("passed"):
            return None
        cause = (
            f"{self.checks[0].subject}: {self.checks[0].reason}"
            if self.checks
            else "there is no signature or function"
        )
        return f"nothing could be checked ({cause})"

    def to_dict(self) -> dict[str, Any]:
        counts = {status: len(self.having(status)) for status in _STATUSES}
        return counts | {"largest_difference": self.largest_difference} | dataclasses.asdict(self)

    def __str__(self) -> str:
        subjects = collections.defaultdict(list)
        for check in self.having("failed") + self.having("unchecked"):
            subjects[check.status, check.reason].append(check.subject)
        rows = [[status, _some(names), reason] for (status, reason), names in subjects.items()]
        counts = ", ".join(f"{len(self.having(status))} {status}" for status in _STATUSES)
        summary = (
            f"Checks: {counts}. The largest difference is {self.largest_difference:.3g}; "
            f"the relative tolerance is {self.tolerance:g}."
        )
        return printable(
            "\n".join([*([table(["", "What", "Why"], rows, ()), ""] if rows else []), summary])
        )


def _some(names: list[str]) -> str:
    rest = [f"and {len(names) - _MOST_NAMES} more"] if len(names) > _MOST_NAMES else []
    return "\n".join(names[:_MOST_NAMES] + rest)
