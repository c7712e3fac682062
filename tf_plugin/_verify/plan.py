"""What the user asks of a verification."""

import functools
from dataclasses import dataclass, field

from tf_plugin._verify.given import Given, Inputs

TOLERANCE = 1e-4
TIMEOUT = 600.0
CHECK_TIMEOUT = 60.0


@dataclass(frozen=True)
class Plan:
    inputs: Inputs
    outputs: list[str]
    feeds: list[str]
    signatures_only: bool
    tolerance: float
    strict: bool
    timeout: float
    check_timeout: float
    signatures: list[str] = field(default_factory=list)  # all if empty
    name: str = ""  # under which the first model was combined into the second

    def __post_init__(self) -> None:
        if not 0 <= self.tolerance < 1:
            raise ValueError(f"the tolerance must be at least 0 and below 1, not {self.tolerance}")
        for seconds in (self.timeout, self.check_timeout):
            if not seconds > 0:
                raise ValueError(f"a time limit must be above 0 seconds, not {seconds}")

    @functools.cached_property
    def given(self) -> Given:
        return Given(self.inputs)

    def first_setting(self) -> str | None:
        """The keyword of one that only a check can use, if the user has set any."""
        is_set = {
            "inputs": self.inputs is not None,
            "tolerance": self.tolerance != TOLERANCE,
            "strict": self.strict,
            "timeout": self.timeout != TIMEOUT,
            "check_timeout": self.check_timeout != CHECK_TIMEOUT,
        }
        return next((name for name in is_set if is_set[name]), None)
