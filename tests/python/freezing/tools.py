"""Freezes small models, and checks what holds for every frozen one."""

import collections
from pathlib import Path

import numpy as np
import tensorflow as tf
from saved_models.tools import X, graph_bytes, served, v1
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

import tf_plugin
from tf_plugin._models.parts import OBJECT_GRAPH
from tf_plugin.testing import assert_results_equal


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype("float32")


def variable(*shape, seed=0):
    return tf.Variable(normal(*shape, seed=seed))


def stored_tensors(folder):
    prefix = Path(folder, "variables", "variables")
    if not prefix.with_suffix(".index").exists():
        return {}
    reader = tf.train.load_checkpoint(str(prefix))
    keys = set(reader.get_variable_to_shape_map()) - {OBJECT_GRAPH}
    return {key: reader.get_tensor(key) for key in keys}


class Written:
    def __init__(self, result):
        self.result, self.path, self.counts = result, result.destination, result.counts
        self.meta_graph = SavedModel.FromString(graph_bytes(self.path)).meta_graphs[0]
        graph = self.meta_graph.graph_def
        bodies = [graph.node, *(function.node_def for function in graph.library.function)]
        self.ops = collections.Counter(node.op for body in bodies for node in body)

    def shapes(self):
        return sorted(np.shape(tensor) for tensor in stored_tensors(self.path).values())

    def reasons(self, pass_name):
        return {r.reason for r in self.result.remarks if r.pass_name == pass_name and r.reason}


def frozen(source, inputs=None, key="serving_default", calls=1, **arguments):
    """Fails unless Python and a Session get the source's results from it."""
    inputs = {"x": X.numpy()} if inputs is None else inputs
    source = str(source)
    written = Written(
        tf_plugin.optimize_saved_model(source, f"{source} frozen", freeze=True, **arguments)
    )
    limits = [r for r in written.result.remarks if (r.kind, r.reason) == ("model", "limit")]
    assert not limits, "the rounds did not settle"
    models = [tf.saved_model.load(path) for path in (source, written.path)]
    tensors = {name: tf.constant(value) for name, value in inputs.items()}
    want, got = ([each.signatures[key](**tensors) for _ in range(calls)] for each in models)
    assert_results_equal(want, got, rtol=1e-4, atol=1e-5)
    outputs, written.executed = served(written.path, key, **inputs)
    assert_results_equal(want[0], tf.nest.map_structure(tf.constant, outputs), rtol=1e-4, atol=1e-5)
    return written


def saved(folder, body, *specs, name="model", **held):
    """A TF2 export whose signature is `body`."""
    module = tf.Module()
    module.held = held
    specs = specs or [tf.TensorSpec([None, 4], name="x")]
    module.serve = tf.function(body, list(specs), autograph=False)
    tf.saved_model.save(module, str(folder / name), module.serve)
    return folder / name


def saved_session(folder, build, name="model", **options):
    """A TF1 export of `build(x)`, with its tables' initializer as the init op."""
    with v1.Session(graph=tf.Graph()) as session:
        x = v1.placeholder(tf.float32, [None, 4], "x")
        signature = v1.saved_model.predict_signature_def({"x": x}, {"y": build(x)})
        session.run(v1.global_variables_initializer())
        builder = v1.saved_model.Builder(str(folder / name))
        builder.add_meta_graph_and_variables(
            session,
            ["serve"],
            {"serving_default": signature},
            v1.get_collection(v1.GraphKeys.ASSET_FILEPATHS),
            **({"main_op": v1.tables_initializer()} | options),
        )
        builder.save()
    return folder / name
