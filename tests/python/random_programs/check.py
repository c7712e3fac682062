"""Runs one random program with the plugin off and on. Even seeds are tf.functions."""

import collections
import contextlib
import functools
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import tensorflow as tf
from tensorflow.python.ops import control_flow_util

import tf_plugin
from random_programs import structure
from random_programs.build import Builder, State
from random_programs.generate import Generator

v1 = tf.compat.v1
INPUTS = [[1, 2, 3, 5], [-7, 0, 4, 2]]


def check(seed):
    """Counts what each pass did."""
    statements = Generator(seed).program()
    if seed % 2 == 0:
        run, graph, outputs, feeds = as_function(statements)
    else:
        run, graph, outputs, feeds = as_session(statements, lowered=seed % 4 == 1)
    try:
        tf.config.optimizer.set_experimental_options({"use_plugin_optimizers": False})
        tf_plugin.disable()
        want = run()
        if any(len(vector) != len(INPUTS[0]) for vector in want):
            print(f"seed {seed}: skipped, since stock TensorFlow gives a result of the wrong shape")
            return collections.Counter()
        tf_plugin.enable(cache_mb=1)
        with tf_plugin.record() as runs:
            got = run()
    finally:
        tf_plugin.disable()
    assert got == want, f"outputs or final state differ: {got} for {want}"
    assert runs and not any(each.error for each in runs), runs
    final = {each.name: each for each in runs}
    for each in final.values():
        assert structure.unmerged_twins(each.after) == [], "a planted twin was left"

    optimized = check_offline(graph, outputs, feeds, seed)
    if seed % 2:
        # This runs without Grappler, which now and then gets the original wrong.
        got = run(optimized)
        assert got == want or got == run(graph), "outputs of optimize_graph differ"
    else:  # The graph as it is once inlined and lowered.
        lowered = runs[0].before
        assert structure.lost_order(lowered, runs[0].after, runs[0].stats) == []
        check_offline(lowered, [n.name for n in lowered.node if n.op == "_Retval"], [], seed)
    done = (remark for each in runs for remark in each.stats.remarks if not remark.reason)
    return collections.Counter(remark.pass_name for remark in done) + collections.Counter(
        cache_hits=runs.cache.hits
    )


def check_offline(graph, outputs, feeds, seed):
    result = tf_plugin.optimize_graph(graph, outputs, feeds)
    assert structure.lost_order(graph, result.graph_def, result.stats) == []
    again = tf_plugin.optimize_graph(result.graph_def, outputs, feeds)
    assert again.graph_def == result.graph_def, f"a second run merged {again.stats.merges}"
    other, names = structure.shuffled(graph, random.Random(seed))
    renamed = ([names[structure.producer(name)] for name in group] for group in (outputs, feeds))
    other = tf_plugin.optimize_graph(other, *renamed).graph_def
    assert structure.shape_of(other) == structure.shape_of(result.graph_def), "names mattered"
    return result.graph_def


def as_lists(tensors):
    return [np.ravel(tensor).tolist() for tensor in tensors]


def calls_among_writes(statements, call, reset, disturb):
    """The results of calls with no write between them, with one, and after a race with some."""
    reset()
    results = call() + call()
    disturb()
    results += call()
    if any("random" in each.kinds() for each in statements):
        return results  # A race would decide how many numbers a branch draws.
    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(lambda: [disturb() for _ in range(3)])
        call(), call(), writer.result()
    reset()
    return results + call()


@functools.cache
def eager_state():
    return State()


def as_function(statements):
    state = eager_state()
    inputs = list(map(tf.constant, INPUTS))
    function = tf.function(
        lambda *xs: Builder(state, ordered=False).program(statements, xs), autograph=False
    ).get_concrete_function(*inputs)

    def run():
        results = calls_among_writes(
            statements, lambda: function(*inputs), state.reset, state.disturb
        )
        return as_lists(results + state.read())

    return run, function.graph.as_graph_def(), [t.name for t in function.outputs], []


@contextlib.contextmanager
def control_flow(lowered):
    before = control_flow_util.ENABLE_CONTROL_FLOW_V2
    control_flow_util.ENABLE_CONTROL_FLOW_V2 = not lowered
    try:
        yield
    finally:
        control_flow_util.ENABLE_CONTROL_FLOW_V2 = before


def as_session(statements, lowered):
    with tf.Graph().as_default() as graph, control_flow(lowered):
        state = State()
        inputs = [v1.placeholder(tf.int32, [4]) for _ in INPUTS]
        builder = Builder(state, ordered=True)
        fetches = [t.name for t in builder.program(statements, inputs)]
        reset, disturb = (tf.group(ops).name for ops in (state.reset(), state.disturb()))
        final = [t.name for t in state.read()]
    feeds = {t.name: v for t, v in [*zip(inputs, INPUTS, strict=True), *builder.feeds.items()]}

    def run(graph_def=None):
        config = v1.ConfigProto(device_count={"CPU": 2}, operation_timeout_in_ms=20_000)
        target = graph
        if graph_def is not None:
            config.graph_options.rewrite_options.disable_meta_optimizer = True
            with tf.Graph().as_default() as target:
                tf.import_graph_def(graph_def, name="")
        with v1.Session(graph=target, config=config) as session:
            steps = (fetches, feeds), [reset], [disturb]
            results = calls_among_writes(
                statements, *(functools.partial(session.run, *s) for s in steps)
            )
            return as_lists(results + session.run(final))

    return run, graph.as_graph_def(), [*fetches, reset, disturb, *final], list(feeds)
