"""Three Keras models share one MobileNetV2, and each calls it on the same images."""

import collections
import statistics
import time
from typing import Any

import keras
import numpy as np
import tensorflow as tf

import tf_plugin

SHAPE = (128, 128, 3)


def seconds(function: Any, images: Any) -> float:
    start = time.perf_counter()
    function(images)
    return time.perf_counter() - start


def main() -> None:
    keras.utils.set_random_seed(0)
    backbone = keras.applications.MobileNetV2(SHAPE, include_top=False, weights=None, pooling="avg")
    models = [
        keras.Sequential([keras.Input(SHAPE), backbone, keras.layers.Dense(classes)])
        for classes in (2, 10, 100)
    ]
    images = tf.random.normal((4, *SHAPE))
    # Untrained batch statistics would let every feature fade to zero.
    for layer in backbone.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    backbone(images, training=True)

    # TensorFlow optimizes a function on its first call, so each mode gets its own.
    off, on = (tf.function(lambda x: [m(x) for m in models], autograph=False) for _ in range(2))
    tf_plugin.enable()
    with tf_plugin.record() as runs:
        actual = on(images)
    tf_plugin.disable()
    expected = off(images)

    merged = collections.Counter(merge.op for run in runs for merge in run.stats.merges)
    print(f"Merged {merged.total()} of {runs[0].stats.nodes_before} nodes:")
    for op, count in merged.most_common():
        print(f"{count:7}  {op}")

    tf_plugin.testing.assert_results_equal(expected, actual, rtol=1e-4, atol=1e-5)
    got, want = np.hstack(actual), np.hstack(expected)
    print(
        f"The outputs agree: values up to {np.abs(want).max():.2f} "
        f"differ by at most {np.abs(got - want).max():.1g}."
    )

    rounds = [(seconds(off, images), seconds(on, images)) for _ in range(30)]
    without, with_plugin = (1000 * statistics.median(times) for times in zip(*rounds, strict=True))
    speedup = statistics.median(a / b for a, b in rounds)
    print(f"Plugin off: {without:.1f} ms. On: {with_plugin:.1f} ms. Speed-up: {speedup:.2f}x.")


if __name__ == "__main__":
    main()
