"""SavedModels with random weights. Each entry writes one to a folder."""

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any

import tensorflow as tf

from benchmarks import models


def _keras_model(build: Callable[[Any], Any], package: str, folder: str) -> None:
    model = build(importlib.import_module(package))
    (model.save if package == "tf_keras" else model.export)(folder)


def _retrieval(folder: str) -> None:
    """Four signatures that use one table of 25.6 MB."""
    table = models.normal(50_000, 128).numpy()
    query, ids = tf.TensorSpec([None, 128]), tf.TensorSpec([None], tf.int32)
    score: Callable[[Any], Any] = lambda q: tf.matmul(q, table, transpose_b=True)
    module = tf.Module()
    module.serving_default = tf.function(score, [query])
    module.top_k = tf.function(lambda q: tf.math.top_k(score(q), 10).values, [query])
    module.embed = tf.function(lambda i: tf.gather(table, i), [ids])
    module.similar = tf.function(lambda i: score(tf.gather(table, i)), [ids])
    names = ("serving_default", "top_k", "embed", "similar")
    tf.saved_model.save(module, folder, {name: getattr(module, name) for name in names})


def _two_heads(form: str, folder: str) -> None:
    encoder = models.transformer(importlib.import_module("keras"), layers=4)
    module = tf.Module()
    module.tops = [tf.Variable(models.normal(8, 4, seed=i)) for i in range(2)]
    module.weights = [each.value for each in encoder.variables]
    spec = [tf.TensorSpec([None, 64], tf.int32)]

    def head(top: Any) -> Any:
        body = lambda ids: encoder(ids) @ top
        return tf.function(body, spec) if form == "in callees" else body

    heads = [head(top) for top in module.tops]

    def serve(ids: Any) -> Any:
        if form != "by hand":
            return [each(ids) for each in heads]
        encoded = encoder(ids)
        return [encoded @ top for top in module.tops]

    module.serve = tf.function(serve, spec)
    tf.saved_model.save(module, folder, module.serve)


EXPORTS: dict[str, Callable[[str], None]] = {
    "k2_bilstm": partial(_keras_model, models.bilstm, "tf_keras"),
    "k2_transformer": partial(_keras_model, models.transformer, "tf_keras"),
    "k2_resnet": partial(_keras_model, models.resnet, "tf_keras"),
    "k3_transformer": partial(_keras_model, models.transformer, "keras"),
    "k3_resnet": partial(_keras_model, models.resnet, "keras"),
    "retrieval": _retrieval,
    "encoder_twice": partial(_two_heads, "inline"),
    "encoder_in_callees": partial(_two_heads, "in callees"),
}
BY_HAND = partial(_two_heads, "by hand")
WITH_TWINS = ("encoder_twice", "encoder_in_callees")
