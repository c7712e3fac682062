"""Tracing, eager ops and memory. Each edit that is advised for a retrace is made here."""

import gc
import math
import time
import weakref

import numpy as np
import pytest
import tensorflow as tf
from freezing.tools import normal, variable

import tf_plugin
from profiling.tools import X, marks, profiled, repeats_of
from tf_plugin.testing import assert_results_equal

ROW = tf.constant(normal(1, 8))


@pytest.fixture
def w():
    return variable(8, 8)


def retraced(call, values):
    with tf_plugin.profile(quiet=True) as profile:
        results = [call(each) for each in values]  # caller
    [retrace] = profile.retraces
    assert retrace.traces == len(values)
    return profile, retrace, results


def test_a_python_number_gets_one_row_and_an_edit_that_keeps_the_results(w):
    def act(x, epsilon):
        return tf.tanh(x @ w) * epsilon + 1.0

    function, values = tf.function(act, autograph=False), [1 - i / 10 for i in range(6)]
    profile, retrace, results = retraced(lambda each: function(ROW, each), values)  # call
    assert (retrace.name, retrace.argument) == ("act", "epsilon")
    assert retrace.called_at.text.endswith("# call") and "from 1.0 to 0.9" in retrace.cause
    assert [each.calls for each in profile.functions] == [6]
    assert str(profile).startswith("Tracing the same code again") and "act" in profile.to_html()

    assert "pass epsilon as tf.constant(epsilon, tf.float32)" in retrace.remedy
    edited = tf.function(act, autograph=False)
    assert_results_equal(results, [edited(ROW, tf.constant(each, tf.float32)) for each in values])
    assert edited.experimental_get_tracing_count() == 1


def test_a_size_that_changes(w):
    def pool(batch):
        return tf.reduce_mean(batch["x"] @ w, 0)

    function = tf.function(pool, autograph=False)
    batches = [{"x": tf.constant(normal(size, 8))} for size in range(2, 7)]
    _, retrace, results = retraced(function, batches)
    assert retrace.argument == "batch" and "float32 (2, 8)" in retrace.cause
    assert "reduce_retracing=True" in retrace.remedy and "None in x.shape" in retrace.remedy
    edited = tf.function(pool, autograph=False, reduce_retracing=True)
    assert_results_equal(results, list(map(edited, batches)))
    assert edited.experimental_get_tracing_count() == 2


def test_traces_with_other_ops_share_one_row_and_one_repeat():
    calls, w = tf.Variable(0), variable(256, 256)

    @tf.function(autograph=False)
    def unrolled(x, steps):
        calls.assign_add(1)
        for _ in range(steps):
            x = tf.sin(x @ w) + tf.cos(x @ w)  # a
        return x

    with tf_plugin.profile(quiet=True) as profile:
        for steps in [1, 2, 3, 4, 5] * 4:
            unrolled(X, steps)
    [function] = profile.functions
    [repeat] = function.repeats
    assert (function.calls, repeat.kind, set(marks(repeat))) == (20, "twins", {"a"})
    assert 0 < repeat.ms <= 1.001 * (function.ms - function.ms_with_plugin) < function.ms


def test_a_function_that_is_made_anew(w):
    def layer(x):
        return x @ w

    rows = [ROW * i for i in range(5)]
    _, retrace, results = retraced(lambda x: tf.function(layer, autograph=False)(x), rows)
    assert (retrace.argument, retrace.cause) == ("", "the tf.function is made anew")
    assert "make the tf.function once" in retrace.remedy
    assert_results_equal(results, list(map(tf.function(layer, autograph=False), rows)))


def test_no_edit_is_advised_that_would_fail_or_change_the_results(w):
    def traced(body):
        return tf.function(body, autograph=False)

    rng, counts = np.random.default_rng(0), range(2, 6)
    unrolled = traced(lambda x: tf.add_n([x[i] for i in range(x.shape[0])]))
    for call, values in [
        (traced(lambda n: tf.add_n([ROW @ w] * n)), counts),
        (traced(lambda rate: ROW * math.exp(rate)), [0.1, 0.2, 0.3, 0.4]),
        (traced(lambda rate: ROW * rate + rng.normal()), [0.1, 0.2, 0.3, 0.4]),
        (traced(lambda name: ROW @ w), "abcd"),
        (unrolled, [tf.ones([n]) for n in counts]),
        (traced(lambda x: x + 1), [tf.ones([1] * n) for n in counts]),
        (lambda n: traced(lambda: ROW * n)(), counts),
        (lambda x: traced(lambda: x + 1)(), [X * n for n in counts]),
    ]:
        profile, retrace, _ = retraced(call, values)
        assert retrace.remedy == "" and "No edit is known" in str(profile)


def test_an_edit_says_that_it_changes_seeded_random_numbers():
    noisy = tf.function(lambda scale: scale * tf.random.normal([], seed=1), autograph=False)
    assert "seeded random ops" in retraced(noisy, [1.0, 2.0, 3.0, 4.0])[1].remedy


def test_the_run_is_split_into_its_parts(w):
    def pause():
        time.sleep(0.05)
        return 0.0

    def step():
        return pause() + tf.numpy_function(pause, [], tf.float64)

    function, start = tf.function(step, autograph=False), time.perf_counter()
    with tf_plugin.profile(quiet=True) as profile:
        for _ in range(3):
            function()
        next(iter(tf.data.Dataset.from_tensors(0).map(lambda _: step())))
        ROW @ w  # eager
        pause()
    seconds = profile.seconds
    assert min(seconds.tracing, seconds.graphs, seconds.eager, seconds.rest) >= 0.04
    assert seconds.total <= time.perf_counter() - start and not profile.retraces
    assert "The run: tracing" in str(profile) and "test_whole_run.py:" in profile.notes[0]


def test_a_sweep_keeps_no_model_alive_and_is_still_looked_into():
    shared = tf.function(lambda w: w[0], autograph=False)
    shared(variable(256, 256))  # TensorFlow itself keeps the variable of the trace.

    def trial():
        w = variable(256, 256)
        inner = tf.function(lambda x: x @ w, autograph=False)

        @tf.function(autograph=False)
        def step(x):
            a = tf.sin(inner(x))  # a
            return a + inner(x)  # b

        for _ in range(3):
            step(X)
        shared(w)
        return [weakref.ref(each) for each in (w, w.handle, step.get_concrete_function(X))]

    with tf_plugin.profile(quiet=True) as profile:
        parts = [each for _ in range(4) for each in trial()]
        gc.collect()
        gc.collect()  # TensorFlow takes a graph apart as it collects the function.
        assert [each() is None for each in parts] == [True] * 12
    assert not profile.retraces and marks(repeats_of(profile)["twins"]) == ["a", "b"]


def test_a_function_that_fails_leaves_the_profile_whole():
    check = tf.function(lambda: tf.debugging.check_numerics(X / 0, "bad"), autograph=False)

    def call():
        with pytest.raises(tf.errors.InvalidArgumentError):
            check()

    assert profiled(call).functions == []


def test_the_last_function_of_a_main_is_measured_unless_a_new_model_needs_its_room(request):
    def main():
        w = variable(256, 256)
        step = tf.function(lambda x: tf.sin(x @ w) + x @ w, autograph=False)
        for _ in range(3):
            step(X)
        return weakref.ref(step.get_concrete_function(X))

    request.addfinalizer(gc.enable)
    gc.disable()
    assert profiled(main, calls=1).functions[0].prediction == "measured"
    with tf_plugin.profile(quiet=True):
        function = main()
        variable(1)
        assert function() is None
