"""Times a function that has no effects with and without the plugin."""

import contextlib
import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from tf_plugin._loader import native
from tf_plugin._runtime import dry_run
from tf_plugin._runtime.kernels import kernels_named, new_kernels_name

_SECONDS = 2.0
_SECONDS_FOR_LONG_CALLS = 10.0
_LEAST_ROUNDS = 3
_MOST_ROUNDS = 100


class Measured(NamedTuple):
    ratio: float  # the time with the plugin over that without
    cached_bytes: int


def measure(function: Any, inputs: list[Any], cache: bool, overhead: float) -> Measured | None:
    """`overhead` is the seconds that Python adds to a call. None if the function now fails."""
    import tensorflow as tf
    from tensorflow.python.eager import record

    is_on_host = all(each.device_type == "CPU" for each in tf.config.list_logical_devices())

    def timed() -> float:
        used, start = time.process_time(), time.perf_counter()
        function._call_flat(inputs, function.captured_inputs)
        seconds, used = time.perf_counter() - start, time.process_time() - used
        # On a busy machine a call also waits for a core, and a long one more often.
        return overhead + (min(seconds, used) if is_on_host else seconds)

    def timer(**options: Any) -> Callable[[], float]:
        name = new_kernels_name()

        def second_of_two() -> float:
            with kernels_named(name, plugins=True):
                timed()  # Each changes how a tied table is read, so this one is slow.
                return timed()

        parameters = dry_run.parameters_of(function)
        with dry_run.trial(parameters, **options), kernels_named(name, plugins=True):
            timed()
        return second_of_two

    held = native().counts_of_cache()[2]
    with contextlib.ExitStack() as stack:
        stack.callback(dry_run.empty_cache_of_trials)
        stack.enter_context(contextlib.suppress(tf.errors.OpError))
        stack.enter_context(record.stop_recording())
        timers = [timer(passes=[]), timer(cache=cache)]
        rounds: list[list[float]] = []
        start = time.perf_counter()
        while not _is_enough(len(rounds), time.perf_counter() - start):
            rounds.append([each() for each in timers])
        ratio = statistics.median(plugin / stock for stock, plugin in rounds)
        return Measured(ratio, native().counts_of_cache()[2] - held)
    return None


def _is_enough(rounds: int, seconds: float) -> bool:
    limit = _SECONDS if rounds >= _LEAST_ROUNDS else _SECONDS_FOR_LONG_CALLS
    return rounds >= _MOST_ROUNDS or seconds >= limit
