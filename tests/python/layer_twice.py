"""The smallest program that the plugin improves, in each form that TensorFlow runs."""

import tensorflow as tf
from tensorflow.python.eager import context

from benchmarks.executed import count_ops

v1 = tf.compat.v1


def body(x, w):
    return tf.stack([tf.matmul(x, w, name="first"), tf.matmul(x, w, name="second")])


def products_in_function():
    w = tf.Variable([[3.0]])
    function = tf.function(lambda x: body(x, w))
    # Not `optimized_graph`, which sets the very switches that these tests are about.
    with context.collect_graphs() as graphs:
        result = function(tf.constant([[2.0]]))
    assert result.numpy().ravel().tolist() == [6, 6]
    return count_ops(graphs)["MatMul"]


def products_in_session(config=None):
    with tf.Graph().as_default(), v1.Session(config=config) as session:
        x, w = v1.placeholder(tf.float32, [1, 1]), tf.Variable([[3.0]])
        out = body(x, w)
        session.run(w.initializer)
        metadata = v1.RunMetadata()
        options = v1.RunOptions(output_partition_graphs=True)
        assert session.run(out, {x: [[2.0]]}, options, metadata).ravel().tolist() == [6, 6]
    return count_ops(metadata.partition_graphs)["MatMul"]
