"""How far a call lifts a fresh process's resident memory, with the plugin off and on."""

import os
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

import tf_plugin
from benchmarks import workloads
from benchmarks.memory import in_fresh_process, peak_megabytes
from benchmarks.models import normal


def deep_network(wrap: Callable[[Any], Any]) -> workloads.Program:
    """The gradients of 12 blocks, whose activations take 16 MB each."""
    weights = [tf.Variable(normal(64, 64, seed=i) / 8) for i in range(12)]

    def block(x: Any, w: Any) -> Any:
        for _ in range(4):
            x = tf.sin(x @ w)
        return x

    def step(x: Any) -> Any:
        with tf.GradientTape() as tape:
            for w in weights:
                x = wrap(lambda x, w=w: block(x, w))(x)
        return tape.gradient(x, weights)

    return workloads.Program(step, None, [normal(65536, 64)])


PROGRAMS: dict[str, Callable[[], workloads.Program]] = {
    "Deep network, no recomputation": lambda: deep_network(lambda block: block),
    "With `tf.recompute_grad`": lambda: deep_network(tf.recompute_grad),
    "With `keras.remat`": lambda: deep_network(keras.remat),
    "`shared_backbone`": lambda: workloads.shared_backbone(keras),
    "`train_step`": lambda: workloads.train_step(keras),
}


def peak(name: str, plugin: bool) -> float:
    tf.config.threading.set_inter_op_parallelism_threads(1)
    tf.config.threading.set_intra_op_parallelism_threads(1)
    if plugin:
        tf_plugin.enable()
    program = PROGRAMS[name]()
    function = tf.function(program.as_written, autograph=False).get_concrete_function(*program.args)
    return peak_megabytes(lambda: function(*program.args))


def main() -> None:
    # Freed tensors then leave the process at once, instead of by chance.
    os.environ["MALLOC_MMAP_THRESHOLD_"] = "65536"
    print("| Program | Plugin off, MB | On, MB | On over off |\n|---|---|---|---|")
    for name in PROGRAMS:
        off, on = (in_fresh_process(peak, name, plugin) for plugin in (False, True))
        print(f"| {name} | {off:.0f} | {on:.0f} | {on / off:.2f} |", flush=True)


if __name__ == "__main__":
    main()
