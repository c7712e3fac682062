"""Counts and times the calls of graphs, and changes none."""

import contextlib
import functools
import random
import time
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

from tf_plugin._loader import native
from tf_plugin._profile.op_times import tracing
from tf_plugin._runtime.source_lines import Frame, current_line

# A first call builds its kernels too, so its trace serves only if there is no other.
_TRACED_CALLS = (1, 3, 10, 30, 100)
_MOST_TIMES = 10_000
# Past its first second, tracing may take this share of the run.
_SHARE_FOR_TRACING = 0.03
MOST_EAGER_OPS = 100
_MOST_EAGER_CALLBACKS = 100_000


@dataclass
class Watched:
    """A concrete function, or the fetches and feeds of a Session's run."""

    name: str
    graph: Any
    function: Any = None
    fetches: list[str] = field(default_factory=list)
    feeds: list[str] = field(default_factory=list)
    caller: Frame | None = field(default_factory=current_line)
    had_plugin: bool = field(default_factory=lambda: native().options_in_force() is not None)
    calls: int = 0
    seconds: list[float] = field(default_factory=list)  # a sample, from untraced calls
    traces: list[tuple[bytes, float]] = field(default_factory=list)  # each with its call's seconds
    first_seconds: float = 0.0
    inputs: list[Any] | None = None  # of one call


class Watcher:
    def __init__(self) -> None:
        self.watched: dict[Hashable, Watched] = {}
        self.eager_heavy_ops = 0
        self._hooks = contextlib.ExitStack()
        self._random = random.Random(0)
        self._start = time.perf_counter()
        self._seconds_tracing = 0.0
        self._is_in_call = False
        self._callbacks = 0

    def start(self) -> None:
        from unittest import mock  # It imports asyncio, which `import tf_plugin` can do without.

        from tensorflow.python.client.session import BaseSession
        from tensorflow.python.eager import context
        from tensorflow.python.eager.polymorphic_function.concrete_function import ConcreteFunction
        from tensorflow.python.framework import op_callbacks

        call_flat, do_run = ConcreteFunction._call_flat, BaseSession._do_run

        def call_function(function: Any, tensor_inputs: Any, captured_inputs: Any) -> Any:
            call = functools.partial(call_flat, function, tensor_inputs, captured_inputs)
            if not context.executing_eagerly():
                return call()
            if (watched := self.watched.get(id(function))) is None:
                watched = Watched(function.graph.name, function.graph, function)
                self.watched[id(function)] = watched
            if watched.calls in (0, _TRACED_CALLS[1]):
                watched.inputs = list(tensor_inputs)
            return self._timed(watched, call)

        def run_session(session: Any, *arguments: Any) -> Any:
            targets, fetches, feeds = arguments[1:4]
            names = [each.name for each in (*fetches, *targets)]
            key = session.graph, tuple(names), tuple(each.deref().name for each in feeds)
            if (watched := self.watched.get(key)) is None:
                name = f"Session.run({', '.join(names[:2])}{', ...' * (len(names) > 2)})"
                watched = self.watched[key] = Watched(name, session.graph, None, names, [*key[2]])
            return self._timed(watched, functools.partial(do_run, session, *arguments))

        self._hooks.enter_context(mock.patch.object(ConcreteFunction, "_call_flat", call_function))
        self._hooks.enter_context(mock.patch.object(BaseSession, "_do_run", run_session))
        op_callbacks.add_op_callback(self._note_op)
        self._hooks.callback(self._stop_noting_ops)

    def stop(self) -> None:
        self._hooks.close()

    def _note_op(self, op: str | bytes, *_: Any, graph: Any = None, **__: Any) -> None:
        if graph is None and not self._is_in_call:
            name = op.decode() if isinstance(op, bytes) else op
            self._callbacks += 1
            self.eager_heavy_ops += not name.startswith("__") and native().is_heavy(name)

    def _stop_noting_ops(self) -> None:
        from tensorflow.python.framework import op_callbacks

        with contextlib.suppress(KeyError):  # It is gone, or is another thread's.
            op_callbacks.remove_op_callback(self._note_op)

    def _timed(self, watched: Watched, call: Callable[[], Any]) -> Any:
        if self.eager_heavy_ops >= MOST_EAGER_OPS or self._callbacks >= _MOST_EAGER_CALLBACKS:
            self._stop_noting_ops()
        watched.calls += 1
        before = time.perf_counter()
        allowed = 1 + _SHARE_FOR_TRACING * (before - self._start)
        may_trace = not self._is_in_call and self._seconds_tracing < allowed
        is_traced = watched.calls in _TRACED_CALLS and may_trace
        traces: list[bytes] = []
        was_in_call, self._is_in_call = self._is_in_call, True
        try:
            with tracing(traces.append) if is_traced else contextlib.nullcontext():
                start = time.perf_counter()
                result = call()
                seconds = time.perf_counter() - start
        finally:
            self._is_in_call = was_in_call and self._is_in_call
        watched.traces += [(trace, seconds) for trace in traces]
        if is_traced:
            self._seconds_tracing += time.perf_counter() - before - seconds
        if watched.calls == 1:
            watched.first_seconds = seconds
        elif not is_traced and len(watched.seconds) < _MOST_TIMES:
            watched.seconds.append(seconds)
        elif not is_traced and (index := self._random.randrange(watched.calls)) < _MOST_TIMES:
            watched.seconds[index] = seconds
        return result
