"""Shorthand for the hazard programs."""

import contextlib
import os
import tempfile

import numpy as np
import tensorflow as tf

import tf_plugin

v1 = tf.compat.v1
raw = tf.raw_ops


def fn(f, **attrs):
    return tf.function(f, autograph=False, experimental_attributes=attrs or None)


def opaque(f):
    """A function that stays a call node instead of being inlined."""
    return fn(f, _noinline=True)


def after(*deps):
    return tf.control_dependencies(deps)


def plain(x):
    return tf.nest.map_structure(lambda t: np.asarray(t).tolist(), x)


def check(got, want):
    got, want = [plain(list(x)) for x in (got, want)]
    assert got == want, f"got {got}, want {want}"


def bits(t):
    return int(np.asarray(t).view(np.uint32).ravel()[0])


def from_bits(b, n=1):
    return np.full(n, b, np.uint32).view(np.float32)


def round_trips(module, **save_args):
    """Two independent copies: as saved, and as rewritten."""
    with tempfile.TemporaryDirectory() as d:
        saved, rewritten = os.path.join(d, "saved"), os.path.join(d, "rewritten")
        tf.saved_model.save(module, saved, **save_args)
        tf_plugin.optimize_saved_model(saved, rewritten)
        return [tf.saved_model.load(path) for path in (saved, rewritten)]


def live_and_saved(f, *args, state=()):
    """f as a tf.function, and its independent copies from SavedModels."""
    m = tf.Module()
    m.state, m.f = list(state), fn(f)
    m.f.get_concrete_function(*args)
    return [m.f, *(lambda *a, loaded=loaded: loaded.f(*a) for loaded in round_trips(m))]


def expect(f, args, want, state=()):
    for g in live_and_saved(f, *args, state=state):
        check(g(*args), want)


@contextlib.contextmanager
def session(**config):
    config = v1.ConfigProto(operation_timeout_in_ms=10_000, **config)
    with tf.Graph().as_default(), v1.Session(config=config) as s:
        yield s


def seeded():
    return raw.RandomUniformInt(
        shape=tf.constant([], tf.int32), minval=0, maxval=1 << 30, seed=1, seed2=2
    )


def seeded_stream(n):
    f = fn(lambda: seeded())
    return [int(f()) for _ in range(n)]


ONE, TWO, THREE = np.float32(1), np.float32(2), np.float32(3)
c = tf.constant
