"""Compares what `profile` predicts with what the plugin then gives, and times its overhead.

python -m benchmarks.predictions [--overhead] [WORKLOAD ...]
"""

import argparse
import contextlib
import io
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.memory import in_fresh_process
from benchmarks.reuse import CACHE_MB

_REUSE = ("tied_recommender", "attention_decoder", "kalman_filter", "transformer_lora")
_TRAINING = """
import keras, numpy as np
nn = keras.layers
class Model(keras.Model):
    def train_step(self, data):
        return super().train_step(data) | {{"size": keras.ops.mean(self(data[0]))}}
x = keras.Input([256])
model = Model(x, nn.Dense(10)(nn.Dense(1024, "relu")(nn.Dense(1024, "relu")(x))))
model.compile("adam", "mse", jit_compile=False)
model.fit(np.ones((6400, 256)), np.ones((6400, 10)), batch_size=64, epochs={epochs}, verbose=0)
"""


def _program(name: str) -> Any:
    import keras

    from benchmarks import reuse_programs, workloads

    if name in reuse_programs.PROGRAMS:
        return reuse_programs.PROGRAMS[name](1)
    return getattr(workloads, name)(keras)


def _predict(name: str) -> list[Any]:
    import tensorflow as tf

    import tf_plugin

    tf.config.threading.set_inter_op_parallelism_threads(1)
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.get_logger().setLevel("ERROR")
    with contextlib.redirect_stdout(io.StringIO()):
        programs = [_program(name) for _ in range(2)]  # A gather changes how a variable is read.

    def traced(program: Any) -> Any:
        function = tf.function(lambda *xs: program.as_written(*xs))
        return lambda: function(*program.args)

    def seconds(call: Any) -> float:
        call()
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    stock, plugin = map(traced, programs)
    with tf_plugin.profile(quiet=True) as profile:
        for _ in range(12):
            stock()
    found = max(profile.functions, key=lambda each: each.calls * each.ms)
    tf_plugin.enable(cache_mb=CACHE_MB)
    plugin()
    tf_plugin.disable()
    real = statistics.median(seconds(plugin) / seconds(stock) for _ in range(15))
    predicted = found.ms_with_plugin / found.ms
    return [found.prediction, f"{predicted:.2f}", f"{real:.2f}", f"{predicted / real - 1:+.0%}"]


def _overhead(seconds: float) -> None:
    def timed(epochs: int, *command: str) -> float:
        with tempfile.TemporaryDirectory() as folder:
            (script := Path(folder, "train.py")).write_text(_TRAINING.format(epochs=epochs))
            start = time.perf_counter()
            subprocess.run([sys.executable, *command, script], check=True, capture_output=True)
            return time.perf_counter() - start

    short, longer = timed(1), timed(6)
    epochs = round(5 * (seconds - short) / (longer - short))
    plain, profiled = timed(epochs), timed(epochs, "-m", "tf_plugin", "profile")
    print(f"A training run of {plain:.0f} s takes {profiled / plain:.2f} times as long profiled.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD")
    parser.add_argument("--overhead", action="store_true", help="time a 60 s training run instead")
    arguments = parser.parse_args()
    if arguments.overhead:
        return _overhead(60)
    os.environ["TF_USE_LEGACY_KERAS"] = "1"
    from benchmarks.workloads import KERAS_WORKLOADS, OTHER_WORKLOADS

    print("| Workload | Prediction | Predicted time | Measured time | Error |\n" + "|---" * 5 + "|")
    names = [each.__name__ for each in (*KERAS_WORKLOADS, *OTHER_WORKLOADS)]
    for name in arguments.names or [*names, *_REUSE]:
        print("|", " | ".join([f"`{name}`", *in_fresh_process(_predict, name)]), "|", flush=True)


if __name__ == "__main__":
    main()
