"""What `profile` found."""

import collections
import dataclasses
from collections.abc import Hashable
from dataclasses import dataclass

from tf_plugin._runtime.source_lines import SourceLine


@dataclass(frozen=True)
class Repeat:
    """Work that each call of a graph repeats.

    Attributes:
        kind: One of the [kinds](profile.md#what-it-finds), such as `twins`.
        ms: What it takes in each call. It is always an estimate.
        remedy: What removes it.
        lines: Of your code: those of both twins, or the one line.
        scope: The name that its nodes start with.
        ops: How many of each op it has.
    """

    kind: str
    ms: float
    remedy: str
    lines: tuple[SourceLine, ...]
    scope: str
    ops: dict[str, int]

    @property
    def _key(self) -> Hashable:
        """Equal for the parts of one repeat."""
        return self.kind, self.remedy, self.lines

    def _plus(self, other: "Repeat") -> "Repeat":
        ops = collections.Counter(self.ops) + collections.Counter(other.ops)
        return dataclasses.replace(self, ms=self.ms + other.ms, ops=dict(ops))


@dataclass(frozen=True)
class ProfiledFunction:
    """A `tf.function`, a Keras step or a `Session.run` that took much of the time.

    Attributes:
        name: As TensorFlow knows it.
        called_at: Your line that first called it.
        calls: How often it ran.
        ms: The median call, as measured.
        ms_with_plugin: With `enable()`, and with the cache if a repeat names it.
        prediction: How that was found: `measured` or `estimated`.
        mode: `graph`, `xla` or `partly xla`.
        repeats: The largest first.
    """

    name: str
    called_at: SourceLine | None
    calls: int
    ms: float
    ms_with_plugin: float
    prediction: str
    mode: str
    repeats: tuple[Repeat, ...]


@dataclass(frozen=True)
class Retrace:
    """A function that was traced again and again, for the same variables.

    Attributes:
        name: Of the Python function.
        traces: How often it was traced.
        seconds: To trace it, and to optimize each trace in its first call.
        argument: The one that changed most often. It is empty if the cause is another.
        cause: In words, with two of the argument's values.
        called_at: Your line that caused most traces.
        remedy: The edit with which one trace would do, and what it changes. It is empty if no
            edit is known to keep the results.
    """

    name: str
    traces: int
    seconds: float
    argument: str
    cause: str
    called_at: SourceLine | None
    remedy: str


@dataclass(frozen=True)
class RunTime:
    """The seconds of a profiled run, without the profiler's own.

    Attributes:
        tracing: Tracing functions, and optimizing or compiling each graph in its first call.
        graphs: Running graphs.
        eager: Running ops outside graphs, such as the one that waits for a dataset.
        rest: Python, NumPy, imports, files and all else.
    """

    tracing: float = 0.0
    graphs: float = 0.0
    eager: float = 0.0
    rest: float = 0.0

    @property
    def total(self) -> float:
        """The sum of the four."""
        return self.tracing + self.graphs + self.eager + self.rest
