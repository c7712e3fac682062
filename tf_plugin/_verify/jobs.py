"""The checks to be made, known before a model is loaded."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from tf_plugin._verify.findings import Kind, Verdict


class Job(NamedTuple):
    subject: str
    kind: Kind
    # A verdict needs no loaded model. A function gives None if it finds nothing to check.
    run: Verdict | Callable[[], Verdict | None]
    signature: str = ""


class Stage(Protocol):
    """The jobs that need both models in one loader."""

    loader: str
    jobs: list[Job]

    def load(self, side: int) -> None: ...

    def cancel(self) -> None: ...

    def close(self) -> None: ...


MISSING = Verdict("failed", "it is missing")
DECLARED_DIFFERENTLY = Verdict("failed", "its inputs or outputs are declared differently")


def failure_of(side: int, does: str, error: Exception) -> Verdict:
    """Only the second model can be at fault."""
    if side == 0:
        return Verdict("unchecked", f"the original {does} ({first_line(error)})")
    return Verdict("failed", f"it {does} ({first_line(error)})")


def first_line(error: BaseException) -> str:
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    # After a stack trace, TensorFlow gives the cause and then the node.
    causes = [lines[i - 1] for i, line in enumerate(lines) if i and line.startswith("[[")]
    is_traced = bool(lines) and lines[0].startswith("in user code")
    return f"{type(error).__name__}: {(causes or lines[-1 if is_traced else 0 :] or [''])[0][:200]}"
