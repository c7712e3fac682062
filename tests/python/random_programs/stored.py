"""Runs one random program through the offline rewriter. Even seeds are TF2 exports."""

import collections
import filecmp
import tempfile
from pathlib import Path

import tensorflow as tf

import tf_plugin
from random_programs.build import Builder, State
from random_programs.check import INPUTS, as_lists, control_flow, v1
from random_programs.generate import Generator

BUY_TIME = {"hoist", "tie_tables", "copy_for_serving", "sink_broadcasts", "narrow_slices"}
BUY_TIME |= {"batch_siblings", "factor_once"}


def check_rewritten(seed):
    """The same program as a SavedModel, before and after `optimize_saved_model`."""
    statements = Generator(seed).program()
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder, "saved")
        if seed % 2:
            save_session(statements, str(saved), lowered=seed % 4 == 1)
        else:
            save_function(statements, str(saved))
        result = rewrite_twice(saved)
        # Without Grappler, which now and then gets the original wrong.
        want, got = (serve(str(path)) for path in (saved, result.destination))
    assert got == want, f"the rewritten model gives {got} for {want}"
    return collections.Counter(result.counts)


def check_frozen(seed):
    """The program is the only signature, so what it does not write is final."""
    statements = Generator(seed).program()
    with tempfile.TemporaryDirectory() as folder:
        saved, frozen = (str(Path(folder, name)) for name in ("saved", "frozen"))
        if seed % 2:
            save_session(statements, saved, lowered=seed % 4 == 1, start_equal=seed % 3 == 0)
        else:
            save_function(statements, saved)
        result = tf_plugin.optimize_saved_model(saved, frozen, freeze=True, signatures="run")
        want, got = (serve(path, ["run"] * 2) for path in (saved, frozen))
        assert got == want, f"the frozen model gives {got} for {want}"
        if seed % 2 == 0:
            assert call(frozen) == call(saved), "Python gets other results"
    return collections.Counter(result.counts)


def call(path):
    run = tf.saved_model.load(path).signatures["run"]
    outputs = run(**{f"x{i}": tf.constant(each) for i, each in enumerate(INPUTS)})
    return as_lists(outputs[name] for name in sorted(outputs))


def rewrite_twice(saved):
    """The first rewrite, which only grows to save time, and which the second must not change."""
    once, twice = saved.with_name("once"), saved.with_name("twice")
    result = tf_plugin.optimize_saved_model(saved, once)
    tf_plugin.optimize_saved_model(once, twice)
    files = [path / "saved_model.pb" for path in (once, twice)]
    assert filecmp.cmp(*files, shallow=False), "a second rewrite changed the model"
    assert "limit" not in {each.reason for each in result.remarks}, "the rounds did not settle"
    done = {remark.pass_name for remark in result.remarks if not remark.reason}
    buys_time = done & BUY_TIME
    assert buys_time or result.after.bytes <= result.before.bytes, "the rewrite is larger"
    return result


def save_function(statements, path):
    module, state = tf.Module(), State()
    module.table = tf.lookup.experimental.MutableHashTable(tf.int32, tf.int32, -1)
    module.stored, state.table = state.variables, module.table.resource_handle
    specs = [tf.TensorSpec([4], tf.int32, f"x{i}") for i in range(len(INPUTS))]
    bodies = {
        "reset": (lambda: (state.reset(), tf.constant(0))[1], []),
        "run": (lambda x0, x1: Builder(state, ordered=False).program(statements, [x0, x1]), specs),
        "read": (state.read, []),
    }
    signatures = {name: tf.function(*pair, autograph=False) for name, pair in bodies.items()}
    tf.saved_model.save(module, path, signatures)


def save_session(statements, path, lowered, start_equal=False):
    def signature(inputs, outputs):
        named = [
            {f"x{i}": v1.saved_model.build_tensor_info(t) for i, t in enumerate(each)}
            for each in (inputs, outputs)
        ]
        return v1.saved_model.build_signature_def(*named)

    with v1.Session(graph=tf.Graph(), config=config()) as session, control_flow(lowered):
        state = State()
        inputs = [v1.placeholder(tf.int32, [4]) for _ in INPUTS]
        program = Builder(state, ordered=True)
        outputs = program.program(statements, inputs)
        with tf.control_dependencies(state.reset()):
            done = tf.constant(0)
        session.run(v1.global_variables_initializer() if start_equal else done)
        signatures = {
            "reset": signature([], [done]),
            "run": signature([*inputs, *program.feeds], outputs),
            "read": signature([], state.read()),
        }
        builder = v1.saved_model.Builder(path)
        builder.add_meta_graph_and_variables(session, ["serve"], signatures)
        builder.save()


def config():
    result = v1.ConfigProto(device_count={"CPU": 2}, operation_timeout_in_ms=20_000)
    result.graph_options.rewrite_options.disable_meta_optimizer = True
    return result


def serve(path, calls=("reset", "run", "run", "read")):
    results = []
    with v1.Session(graph=tf.Graph(), config=config()) as session:
        signatures = v1.saved_model.load(session, ["serve"], path).signature_def
        for name in calls:
            inputs, outputs = (
                sorted(each.items()) for each in (signatures[name].inputs, signatures[name].outputs)
            )
            feeds = {info.name: INPUTS[i % len(INPUTS)] for i, (_, info) in enumerate(inputs)}
            results += as_lists(session.run([info.name for _, info in outputs], feeds))
    return results
