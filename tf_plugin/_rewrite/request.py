"""What the user asks of a rewrite."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tf_plugin._verify.plan import CHECK_TIMEOUT, Plan


@dataclass(frozen=True)
class Request:
    options: Any  # in native form
    plan: Plan  # It also says what is kept.
    freeze: bool
    force: bool
    verify: bool
    progress: Callable[[str], None]
    measure: bool = False

    def __post_init__(self) -> None:
        if (setting := idle_setting(self.plan, self.verify, self.measure)) is not None:
            raise ValueError(f"{setting} is for the check: add verify=True")


def idle_setting(plan: Plan, verify: bool, measure: bool) -> str | None:
    """The keyword of one that the user has set, and that nothing would use."""
    if measure:
        plan = dataclasses.replace(plan, inputs=None, check_timeout=CHECK_TIMEOUT)
    return None if verify else plan.first_setting()
