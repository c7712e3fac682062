"""Writes the training steps that pass_cost.cc times, as the early pass receives them.

python -m benchmarks.write_graphs FOLDER
"""

import sys
from pathlib import Path

import keras
import tensorflow as tf

import tf_plugin
from benchmarks import models, workloads


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    tf_plugin.enable()
    for name, model, x in (
        ("resnet50_training", models.resnet(keras, 64), models.normal(2, 64, 64, 3)),
        ("transformer_training", models.transformer(keras), models.tokens(2)),
    ):
        step = tf.function(workloads.training(keras, model, x).by_hand, autograph=False)
        with tf_plugin.record() as runs:
            step(x)
        (folder / f"{name}.pb").write_bytes(runs[0].before.SerializeToString())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
