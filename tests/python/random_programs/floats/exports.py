"""Saves a program as a SavedModel, and runs what a loader makes of it."""

import tensorflow as tf
from tensorflow.python.saved_model.loader_impl import SavedModelLoader

from random_programs.check import v1
from random_programs.floats import sessions
from random_programs.floats.functions import run_function, taped


def save_function(function, state, path, serves):
    module = tf.Module()
    module.run, module.weights, module.tally = function, state.weights, state.tally
    tf.saved_model.save(module, path, function if serves else {})


def run_saved_function(program, path, grappler=True):
    loaded = tf.saved_model.load(path)
    gradients = taped(program, loaded.run, list(loaded.weights))
    return run_function(program, loaded.run, gradients, getattr(loaded, "tally", None), grappler)


def save_graph(program, graph, path):
    def signature(inputs, outputs):
        return v1.saved_model.predict_signature_def(
            *(
                {name[:-2]: graph.get_tensor_by_name(name) for name in each}
                for each in (inputs, outputs)
            )
        )

    with graph.as_default(), sessions.open_session(graph, grappler=False) as session:
        signatures = {"run": signature(sessions.INPUTS, sessions.results_of(program))}
        if "tally" in program.kinds():
            signatures["total"] = signature(sessions.INPUTS, ["total:0"])
        session.run("init")
        builder = v1.saved_model.Builder(path)
        builder.add_meta_graph_and_variables(session, ["serve"], signatures, saver=v1.train.Saver())
        builder.save()


def run_saved_graph(program, path, grappler=True):
    """With TF1's loader. Gradients change a graph, so they come before anything runs."""
    loader = SavedModelLoader(path)
    stored = loader.get_meta_graph_def_from_tags(["serve"])
    stored.graph_def.CopyFrom(sessions.with_new_function_names(stored.graph_def))

    def load():
        loader.load_graph(graph := tf.Graph(), ["serve"])
        return graph

    def restore(session):
        file = {stored.saver_def.filename_tensor_name: loader.variables_path}
        session.run(stored.saver_def.restore_op_name, file)

    return sessions.run_session(program, *sessions.differentiated(program, load), grappler, restore)


def run_wrapped_graph(program, path, grappler=True):
    """With TF2's loader, which makes a function of each signature."""
    loaded = tf.saved_model.load(path)
    variables = {each.name: each for each in loaded.variables}

    def function(x0, x1, gate):
        results = loaded.signatures["run"](x0=x0, x1=x1, gate=gate)
        return [results[name] for name in sorted(results)]

    gradients = taped(program, function, [variables[name] for name in sessions.WEIGHTS])
    return run_function(program, function, gradients, variables.get("tally:0"), grappler)
