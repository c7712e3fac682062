"""What the user asks of a rewrite."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tf_plugin._verify.plan import Plan


@dataclass(frozen=True)
class Request:
    options: Any  # in native form
    plan: Plan  # It also says what is kept.
    freeze: bool
    force: bool
    verify: bool
    progress: Callable[[str], None]

    def __post_init__(self) -> None:
        if not self.verify and (setting := self.plan.first_setting()) is not None:
            raise ValueError(f"{setting} is for the check: add verify=True")
