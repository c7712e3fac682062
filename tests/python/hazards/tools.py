"""Shorthand for the hazard programs.

Look-alikes also stay apart if nothing merges. So `expect`, `live`, `live_and_saved` and `session`
put true twins into the same graph, and fail unless those merge.
"""

import contextlib
import functools
import os
import tempfile

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context

import tf_plugin
from tf_plugin._models.files import read_model

v1 = tf.compat.v1
raw = tf.raw_ops

# An op that no program uses and TensorFlow never fuses. One sits on each twin.
_MARK = "Erfc"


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


def twins(make):
    """Two results of `make`, which must merge. Pick work that stock TensorFlow does twice."""
    pair = [make(), make()]
    for twin in pair:
        v1.add_to_collection(_MARK, getattr(raw, _MARK)(x=tf.cast(twin, tf.float32)))
    return pair


@functools.cache
def _twins_variable():
    return tf.Variable(1.0, trainable=False)


def _count_marks(nodes):
    return sum(node.op == _MARK for node in nodes)


def _check_merged(graphs, marks):
    ran = sum(_count_marks(graph.node) for graph in graphs)
    assert ran * 2 == len(marks), f"{ran} of {len(marks)} twins ran"


def with_twins(f):
    """A tf.function with f's work and twins that read a variable. Call it through `merging`."""
    variable = _twins_variable()

    def both(*args):
        twins(lambda: variable * 2.0)
        return f(*args), v1.get_collection(_MARK)

    return fn(both)


def merging(function):
    """Gives f's result, if the graph that TensorFlow runs has one of each pair of twins."""
    checked = False

    def call(*args):
        nonlocal checked
        with context.collect_graphs(optimized=True) as graphs:
            result, marks = function(*args)
        if not checked:  # Only the first call builds a graph.
            _check_merged(graphs, marks)
            checked = True
        return result

    return call


def live(f):
    return merging(with_twins(f))


def round_trips(module, **save_args):
    """Two independent copies: as saved, and as rewritten. Any twins must merge in the file."""
    module.twins_variable = _twins_variable()
    with tempfile.TemporaryDirectory() as d:
        paths = os.path.join(d, "saved"), os.path.join(d, "rewritten")
        tf.saved_model.save(module, paths[0], **save_args)
        tf_plugin.optimize_saved_model(*paths)
        libraries = [read_model(path).meta_graphs[0].graph_def.library for path in paths]
        marks, stored = [max(_count_marks(f.node_def) for f in each.function) for each in libraries]
        assert stored * 2 == marks, f"{stored} of {marks} twins are stored"
        return [tf.saved_model.load(path) for path in paths]


def live_and_saved(f, *args, state=()):
    """f as a tf.function, and its independent copies from SavedModels."""
    m = tf.Module()
    m.state, m.f = list(state), with_twins(f)
    m.f.get_concrete_function(*args)
    return [merging(lambda *a, model=model: model.f(*a)) for model in (m, *round_trips(m))]


def expect(f, args, want, state=()):
    for g in live_and_saved(f, *args, state=state):
        check(g(*args), want)


class _SessionWithTwins(v1.Session):
    """Each plain run also fetches all twins so far, and checks the graph that ran."""

    def run(self, fetches, feed_dict=None, options=None, run_metadata=None):
        if options is not None or run_metadata is not None:
            return super().run(fetches, feed_dict, options, run_metadata)
        options, metadata = v1.RunOptions(output_partition_graphs=True), v1.RunMetadata()
        marks = self.graph.get_collection(_MARK)
        result, _ = super().run([fetches, marks], feed_dict, options, metadata)
        _check_merged(metadata.partition_graphs, marks)
        return result


@contextlib.contextmanager
def session(**config):
    config = v1.ConfigProto(operation_timeout_in_ms=10_000, **config)
    with tf.Graph().as_default(), _SessionWithTwins(config=config) as s:
        with tf.name_scope("twins"):
            variable = v1.Variable(1.0, use_resource=True, collections=[])
            s.run(variable.initializer)
            twins(lambda: variable * 2.0)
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
