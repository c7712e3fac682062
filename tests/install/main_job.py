"""Prints how many products TensorFlow runs for a layer that is applied twice."""

import sys

import tensorflow as tf
from tensorflow.python.eager import context

if "--enable" in sys.argv:
    import tf_plugin

    tf_plugin.enable()

w = tf.Variable([[3.0]])
twice = tf.function(lambda x: tf.stack([x @ w, x @ w]))
with context.collect_graphs() as graphs:
    assert twice(tf.constant([[2.0]])).numpy().ravel().tolist() == [6, 6]
print(sum("MatMul" in node.op for graph in graphs for node in graph.node))
