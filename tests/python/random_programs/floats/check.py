"""Checks one float program in a tf.function, in a Session and as a rewritten SavedModel."""

import collections
import functools
import re
import tempfile
import warnings
from pathlib import Path

from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

import tf_plugin
from random_programs.floats import exports, functions, sessions
from random_programs.floats.generate import Generator
from random_programs.floats.ops import State
from random_programs.floats.outcomes import Failure, attempt, compare, same
from random_programs.floats.totals import REWRITES
from random_programs.stored import rewrite_twice
from tf_plugin._runtime.hooks import switched


def check_floats(seed):
    """Returns how often each pass fired, and how many results were compared or skipped."""
    program, counts = Generator(seed).program(), collections.Counter()
    with switched(on=False), tempfile.TemporaryDirectory() as folder:
        saved = str(Path(folder, "saved"))
        state = State(program)
        function = functions.trace(program, state)
        make_graph = functools.partial(sessions.build_graph, program, lowered=seed % 3 == 0)
        graph = make_graph()
        graph_def = graph.as_graph_def()
        # Gradients add outputs to branches and loops, so the export comes first.
        if seed % 2 == 0:
            exports.save_function(function, state, saved, serves=seed % 8 == 0)
            run_saved = exports.run_saved_function
            gradients = functions.taped(program, function, state.weights)
        else:
            exports.save_graph(program, graph, saved)
            run_saved = exports.run_saved_graph if seed % 4 == 1 else exports.run_wrapped_graph
            gradients = functions.trace_gradients(program, state)

        run = functools.partial(functions.run_function, program, function, gradients, state.tally)
        check_live("tf.function", run, counts)
        graphs = sessions.differentiated(program, make_graph, graph)
        run = functools.partial(sessions.run_session, program, *graphs)
        in_session = check_live("Session", run, counts)
        check_graph_def(program, graph_def, in_session, counts)
        check_files(saved, functools.partial(run_saved, program), counts)
    return counts


def check_live(mode, run, counts):
    want = run()
    with switched(on=True), tf_plugin.record() as runs:
        got = run()
    assert runs and not any(each.error for each in runs), runs
    counts.update(f"{merge.kind} merges" for each in runs for merge in each.stats.merges)
    compare(mode, got, want, lambda: run(grappler=False), counts)
    return want


def check_graph_def(program, original, in_session, counts):
    def run(graph_def, grappler=True):
        load = lambda: sessions.imported(sessions.with_new_function_names(graph_def))
        return sessions.run_session(program, *sessions.differentiated(program, load), grappler)

    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)  # It says so if it gives up.
        result = tf_plugin.optimize_graph(original, sessions.kept_names(program))
    # One process must take both, under their own names.
    both = sessions.imported(original), attempt(sessions.imported, result.graph_def)
    assert not isinstance(both[1], Failure), f"optimize_graph: no import: {both[1].message}"
    got = run(result.graph_def)
    # An import loses some gradients, so only a difference is worth importing the original for.
    want = in_session if same(got, in_session) else run(original)
    compare("optimize_graph", got, want, lambda: run(original, False), counts)


def check_files(saved, run, counts):
    result = rewrite_twice(Path(saved))
    counts.update({name: getattr(result, name) for name in REWRITES})
    counts["trim"] += short_names(result.destination) - short_names(saved)
    got = run(result.destination)
    compare("rewriter", got, run(saved), lambda: run(saved, grappler=False), counts)


def short_names(path):
    """`trim` has no counter, but it gives arguments and control outputs names such as r0."""
    model = SavedModel.FromString(Path(path, "saved_model.pb").read_bytes())
    return sum(
        bool(re.fullmatch(r"[rc]\d+", name))
        for function in model.meta_graphs[0].graph_def.library.function
        for name in [*function.control_ret, *(arg.name for arg in function.signature.input_arg)]
    )
