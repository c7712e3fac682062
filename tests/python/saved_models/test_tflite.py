"""Stacked loops over tensor lists convert only while each has a body of its own."""

import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from saved_models.tools import Rewritten, fn, module, weights

SEQUENCE = tf.TensorSpec([1, 3, 4], name="x")
X = np.random.default_rng(0).normal(size=SEQUENCE.shape).astype("float32")


def save_grus(path):
    layers = [tf_keras.layers.GRU(4, return_sequences=True) for _ in range(2)]
    model = tf_keras.Sequential([tf_keras.Input((3, 4), batch_size=1, name="x"), *layers])
    model.save(path)
    return model(X)


def save_plain_loops(path):
    def recur(x, w):
        def body(i, states):
            return i + 1, states.write(i, tf.tanh(x[:, i] @ w))

        states = tf.TensorArray(tf.float32, 3, element_shape=[1, 4])
        states = tf.while_loop(lambda i, _: i < 3, body, [0, states])[1]
        return tf.transpose(states.stack(), [1, 0, 2])

    def layer():
        return fn(lambda x, w: recur(x, w), SEQUENCE, tf.TensorSpec([4, 4]))

    ws, first, second = weights(2), layer(), layer()
    model = module(ws=ws, f=fn(lambda x: second(first(x, ws[0]), ws[1]), SEQUENCE))
    tf.saved_model.save(model, str(path), model.f)
    return model.f(X)


@pytest.mark.parametrize(
    "save", [save_plain_loops, pytest.param(save_grus, marks=pytest.mark.slow)]
)
def test_stacked_loops_still_convert_to_builtin_ops(tmp_path, save):
    want = save(tmp_path / "whole")
    (tmp_path / "serving").symlink_to(tmp_path / "whole")
    for name in ("whole", "serving"):
        out = Rewritten(tmp_path / name, verify=False, signatures_only=name == "serving")
        flat = tf.lite.TFLiteConverter.from_saved_model(out.path).convert()
        (got,) = tf.lite.Interpreter(model_content=flat).get_signature_runner()(x=X).values()
        np.testing.assert_allclose(got, want, atol=1e-5)
