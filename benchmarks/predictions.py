"""Compares what `profile` predicts with what the plugin then gives, and times its overhead.

python -m benchmarks.predictions [--overhead] [--with-effect] [WORKLOAD ...]
"""

import argparse
import contextlib
import functools
import io
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.memory import in_fresh_process, keep_freed_pages
from benchmarks.reuse import CACHE_MB

_CALLS = 12
_SECONDS = 3
_SECONDS_OF_A_TURN = 0.25
_TRAINING = """
import keras, numpy as np, sys
nn = keras.layers
class Model(keras.Model):
    def train_step(self, data):
        return super().train_step(data) | {"size": keras.ops.mean(self(data[0]))}
x = keras.Input([256])
model = Model(x, nn.Dense(10)(nn.Dense(1024, "relu")(nn.Dense(1024, "relu")(x))))
model.compile("adam", "mse", jit_compile=False)
x, y = np.ones((6400, 256)), np.ones((6400, 10))
model.fit(x, y, batch_size=64, epochs=int(sys.argv[1]), verbose=0)
"""


def _builders() -> dict[str, tuple[Callable[[], Any], int | None]]:
    """Each with the size of a batch that its signature leaves unknown, as its benchmark does."""
    import keras

    from benchmarks import reuse_programs, row_programs, sibling_programs, workloads

    plain = (*workloads.KERAS_WORKLOADS, *workloads.OTHER_WORKLOADS)
    cases = row_programs.CASES | sibling_programs.CASES
    return {
        **{each.__name__: (functools.partial(each, keras), None) for each in plain},
        **{k: (functools.partial(v, 1), None) for k, v in reuse_programs.PROGRAMS.items()},
        **{k: (functools.partial(v.build, v.size), v.size) for k, v in cases.items()},
    }


def _predict(name: str, with_effect: bool) -> list[Any]:
    import tensorflow as tf

    import tf_plugin

    keep_freed_pages()
    tf.config.threading.set_inter_op_parallelism_threads(1)
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.get_logger().setLevel("ERROR")
    build, batch = _builders()[name]
    with contextlib.redirect_stdout(io.StringIO()):
        programs = [build() for _ in range(2)]  # A gather changes how a table is read.

    def traced(program: Any) -> Callable[[], Any]:
        def body(*xs: Any) -> Any:
            return with_effect and calls.assign_add(1), program.as_written(*xs)

        function, calls = tf.function(body, autograph=not batch), tf.Variable(0)
        specs = [
            tf.TensorSpec([None, *x.shape[1:]], x.dtype) if batch and x.shape[:1] == [batch] else x
            for x in program.args
        ]
        concrete = function.get_concrete_function(*specs)
        return lambda: concrete(*program.args)

    def seconds(call: Any) -> float:
        call()  # Brings its data back into the processor's caches.
        start = time.process_time()
        call()
        return time.process_time() - start

    stock, plugin = map(traced, programs)
    with tf_plugin.profile(quiet=True) as profile:
        for _ in range(_CALLS):
            stock()
    found = max(profile.functions, key=lambda each: each.calls * each.ms)
    tf_plugin.enable(cache_mb=CACHE_MB)
    plugin()  # `stock` keeps the graph that it has.
    ratios: list[float] = []
    deadline = time.monotonic() + _SECONDS
    while len(ratios) < 5 or time.monotonic() < deadline:
        ratios.append(seconds(plugin) / seconds(stock))
    real, predicted = statistics.median(ratios), found.ms_with_plugin / found.ms
    kinds = dict.fromkeys(f"`{each.kind}`" for each in found.repeats)
    figures = f"{predicted:.3f}", f"{real:.3f}", f"{predicted / real - 1:+.0%}"
    return [", ".join(list(kinds)[:2]), found.prediction if predicted < 1 else "no gain", *figures]


def _in_turns(*commands: list[str]) -> list[float]:
    """Each one's seconds. They take turns, so that a slow spell of the machine hits them all."""
    quiet = subprocess.DEVNULL
    processes = [subprocess.Popen(each, stdout=quiet, stderr=quiet) for each in commands]
    seconds = dict.fromkeys(processes, 0.0)
    try:
        for process in processes:
            process.send_signal(signal.SIGSTOP)
        while running := [each for each in processes if each.returncode is None]:
            for process in running:
                start = time.perf_counter()
                process.send_signal(signal.SIGCONT)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(_SECONDS_OF_A_TURN)
                process.send_signal(signal.SIGSTOP)
                seconds[process] += time.perf_counter() - start
    finally:
        for process in processes:
            process.kill()
    if failed := [each.args for each in processes if each.returncode]:
        raise RuntimeError(f"these failed: {failed}")
    return list(seconds.values())


def _overhead(seconds: float, script: Path) -> None:
    script.write_text(_TRAINING)

    def training(epochs: int, *prefix: str) -> list[str]:
        return [sys.executable, *prefix, str(script), str(epochs)]

    short, longer = _in_turns(training(1), training(21))
    epochs = round(1 + 20 * (seconds - short) / (longer - short))
    plain, profiled = _in_turns(training(epochs), training(epochs, "-m", "tf_plugin", "profile"))
    print(f"A training run of {plain:.0f} s takes {profiled / plain:.2f} times as long profiled.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD")
    parser.add_argument("--overhead", action="store_true", help="time a 60 s training run instead")
    parser.add_argument("--with-effect", action="store_true", help="count calls, to get estimates")
    arguments = parser.parse_args()
    if arguments.overhead:
        with tempfile.TemporaryDirectory() as folder:
            return _overhead(60, Path(folder, "train.py"))
    os.environ["TF_USE_LEGACY_KERAS"] = "1"
    if unknown := set(arguments.names) - _builders().keys():
        parser.error(f"no workload {', '.join(unknown)}; there are {', '.join(_builders())}")
    names = arguments.names or _builders()
    print("| Workload | Finds | Prediction | Predicted time | Measured time | Error |")
    print("|---" * 6 + "|")
    for name in names:
        print(
            "|",
            " | ".join([f"`{name}`", *in_fresh_process(_predict, name, arguments.with_effect)]),
            "|",
            flush=True,
        )


if __name__ == "__main__":
    main()
