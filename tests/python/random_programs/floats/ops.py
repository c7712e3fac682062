"""The ops of a generated program that have no body. All keep the shape of their operands."""

import random

import numpy as np
import tensorflow as tf

raw = tf.raw_ops
ASSERTION = "a planted assertion"
SMOOTH = [tf.tanh, tf.sin, tf.cos, tf.sigmoid]


def numbers(seed, shape, scale=1.0):
    return np.random.default_rng(seed).uniform(-scale, scale, shape).astype(np.float32)


TABLES = [numbers(seed, [4, 300], 0.1) for seed in (20, 21)]  # 4.8 kB each


class State:
    """Two weights, and a sum that shows whether each effect happened once."""

    def __init__(self, program):
        self.weights = [tf.Variable(numbers(i, [4, 4], 0.6), name=f"w{i}") for i in range(2)]
        self.tally = tf.Variable(0.0, False, name="tally") if "tally" in program.kinds() else None


def clipping(limit):
    """Not linear, so the gradient of a sum differs from the sum of gradients."""
    return tf.custom_gradient(
        lambda x: (tf.identity(x), lambda dy: tf.clip_by_value(dy, -limit, limit))
    )


def scribble(array):
    array.flat[0] = 3
    return array


def after(op, x):
    with tf.control_dependencies([op]):
        return tf.identity(x)


class Ops:
    def __init__(self, shape, state, gate):
        self.shape, self.state, self.gate = shape, state, gate
        self.depth, self.in_direct_call = 0, False

    def shaped(self, x):
        if self.in_direct_call:  # C++ has no gradient for EnsureShape.
            x.set_shape(self.shape)
        return x if x.shape.is_fully_defined() else tf.ensure_shape(x, self.shape)

    def read(self, variant):
        return raw.ReadVariableOp(resource=self.state.weights[variant & 1].handle, dtype=tf.float32)

    def from_matrix(self, x):
        return x if len(self.shape) == 2 else tf.reshape(x, self.shape)

    def simple(self, kind, variant, a=None, b=None):
        low = variant & 1
        match kind:
            case "const":
                return tf.constant(numbers(10 + low, self.shape))
            case "read":
                return self.from_matrix(self.read(variant))
            case "gather":
                return self.from_matrix(tf.gather(self.state.weights[low], [2, 0, 2, 3]))
            case "smooth":
                return SMOOTH[variant % 4](a)
            case "dense":
                product = tf.matmul(a, self.read(variant))
                if variant & 6:
                    return product
                return tf.tanh(tf.nn.bias_add(product, numbers(12, [4])))  # Grappler fuses these.
            case "same":
                return self.same(variant, a)
            case "table":
                return self.table(variant, a)
            case "clip":
                return clipping([0.05, 0.2][low])(a)
            case "stop":
                return tf.stop_gradient(a) if low else tf.zeros_like(a)
            case "patches":  # Its gradient needs the static shape of its operand.
                ones = [1] * 4
                return tf.image.extract_patches(self.shaped(a), ones, ones, ones, "SAME")
            case "numpy" | "scribble" | "python":
                return self.callback(kind, variant, a)
            case "assert":  # One in four fails, for one of the feeds.
                limit = 100.0 if variant % 4 else 2.0
                holds = self.gate + 0.2 * tf.sin(tf.reduce_sum(a)) < limit
                return after(raw.Assert(condition=holds, data=[ASSERTION]), a)
            case "tally":
                amount = tf.stop_gradient(tf.reduce_mean(a) + (2 + low))
                return after(self.state.tally.assign_add(amount, read_value=False), a)
            case "sum" | "add_n":
                total = a + b if kind == "sum" else tf.add_n([a, b])
                return total * 0.5 if low else total
            case "sum_of_three":
                return tf.add_n([a, tf.sin(b) if low else tf.cos(a), b]) * 0.5
            case "product":
                return tf.tanh(a * b) if low else tf.sin(a) * b
            case "difference":
                return a - 0.5 * b if low else b - a
            case "blocks":
                for _ in range(3):
                    a = self.block(variant, a, b)
                return a
        raise ValueError(kind)

    def same(self, variant, a):
        """Only Grappler's simplifications show that this is `a`."""
        match variant % 4:
            case 0 | 1:
                return a * 1 + 0
            case 2:
                return tf.negative(tf.negative(a))
        return tf.reshape(tf.identity(a), self.shape)

    def table(self, variant, a):
        values = TABLES[variant % 8 == 7]
        if variant & 24 == 0 and tf.compat.v1.executing_eagerly_outside_functions():
            with tf.init_scope():  # Captured, and so stored in the object graph.
                table = tf.constant(values)
        else:
            table = tf.constant(values)
        return tf.matmul(SMOOTH[variant & 1](tf.matmul(a, table)), table, transpose_b=True)

    def callback(self, kind, variant, a):
        if kind == "scribble":
            # Each product has its own read, or stock Grappler would share the buffer itself.
            own, twin = (tf.matmul(a, self.read(variant)) for _ in range(2))
            return self.shaped(tf.numpy_function(scribble, [own], tf.float32)) + twin
        if kind == "numpy":
            function = [np.sin, np.cos][variant & 1]
            return self.shaped(tf.numpy_function(function, [a], tf.float32, stateful=variant < 16))
        result = self.shaped(tf.py_function(lambda x: SMOOTH[variant & 1](x), [a], tf.float32))
        # It keeps one tape, so it cannot be differentiated in a body that runs twice.
        return tf.stop_gradient(result) if self.depth else result

    def block(self, variant, a, b):
        choices = random.Random(variant)
        for _ in range(5):
            a = choices.choice(SMOOTH)(a * choices.choice([0.75, 1.25]))
            a = choices.choice([tf.add, tf.subtract])(a, b)
        return a
