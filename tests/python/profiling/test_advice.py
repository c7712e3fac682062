"""Each remedy is applied, and the results are compared. Programs that it would harm get none."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from freezing.tools import normal, saved, variable

import tf_plugin
from profiling.tools import ENABLE, X, marks, profiled, repeats_of
from tf_plugin.testing import assert_results_equal, assert_same_results

CLOSE = {"rtol": 1e-3, "atol": 1e-3}


def weight(seed=0):
    return tf.Variable(normal(256, 256, seed=seed) / 16)


def traced(body):
    return tf.function(body, autograph=False)


def found_in(function, *args):
    """Ten calls time each op twice, so that one wait for a core hides no repeat."""
    return repeats_of(profiled(lambda: function(*args), calls=10))


def twins():
    w = weight()
    inner = traced(lambda x: tf.tanh(x @ w))

    def body(x):
        a = inner(x)  # a
        return a * inner(x)  # b

    return body, [X]


def invariant():
    w = weight()

    def body(x):
        def step(i, h):
            keys = x @ w  # a
            return i + 1, tf.tanh(h + keys)

        return tf.while_loop(lambda i, _: i < 5, step, (0, x))[1]

    return body, [X]


def tied_table():
    table = variable(50_000, 64)

    def body(x):
        rows = tf.gather(table, tf.argmax(x[:1], 1))
        return tf.matmul(rows, table, transpose_b=True)  # a

    return body, [X]


def repeated_rows():
    w = weight()

    def body(user, items):
        users = tf.tile(user, [256, 1])  # a
        return tf.tanh(users @ w) * items  # b

    return body, [X[:1], X]


def unread_rows():
    w = weight()

    def body(x):
        scores = x @ w  # a
        return scores[-1:]  # b

    return body, [X]


def equal_rows(users=1):
    table, w, v = weight(), variable(256, 1024), variable(1024, 256)

    def body(ids, items):
        tower = tf.tanh(tf.gather(table, ids) @ w) @ v  # a
        return tf.reduce_sum(tower * items, 1)

    return body, [tf.range(256) % users, X]


def siblings():
    tables = [variable(100, 8, seed=i) for i in range(60)]

    def body(ids):
        parts = [tf.tanh(tf.gather(each, ids[:, i]) * 2) for i, each in enumerate(tables)]  # a
        return tf.concat(parts, 1)  # b

    return body, [tf.range(60)[None]]


def twin_backward():
    w, v = weight(), weight(1)

    def body(x):
        with tf.GradientTape(persistent=True) as tape:
            y = tf.tanh(tf.tanh(x @ w) @ v)
            losses = tf.reduce_sum(y**2), tf.reduce_sum(tf.sin(y))
        first, second = (tape.gradient(each, w) for each in losses)  # a
        return first + second

    return body, [X]


def factorization():
    def body(matrix, x):
        def step(i, h):
            return i + 1, tf.linalg.solve(matrix, tf.sin(h))  # a

        return tf.while_loop(lambda i, _: i < 8, step, (0, x))[1]

    return body, [tf.eye(256) + X / 256, X[:, :1]]


@pytest.mark.parametrize(
    ("program", "lines"),
    [
        (twins, "ab"),
        (invariant, "a"),
        (tied_table, "a"),
        (repeated_rows, "ab"),
        (unread_rows, "ab"),
        (equal_rows, "a"),
        (siblings, "ab"),
        (twin_backward, "a"),
        (factorization, "a"),
    ],
)
def test_what_enable_removes_is_named_at_its_line(program, lines):
    body, args = program()
    repeat = found_in(counted(body), *args)[program.__name__]
    assert marks(repeat) == list(lines) and repeat.remedy.startswith(ENABLE)
    assert_same_results(traced(body), *args, **CLOSE)


def counted(body):
    """With an effect, it is not measured, and so a busy machine cannot hide its repeats."""
    calls = tf.Variable(0)
    return traced(lambda *args: (calls.assign_add(1), body(*args)))


def test_equal_rows_count_only_if_the_inputs_have_them():
    body, args = equal_rows(users=256)
    assert not found_in(counted(body), *args)
    schema = {"id": tf.io.FixedLenFeature([], tf.int64, 0)}
    parsing = counted(lambda texts: body(tf.io.parse_example(texts, schema)["id"], X))
    profile = profiled(lambda: parsing(tf.fill([256], "")))
    assert not repeats_of(profile) and "the rows were not seen" in str(profile)


def test_the_cache_is_advised_only_for_weights_that_stay(request):
    w = weight()

    def body(x):
        merged = tf.sin(w) @ w  # merged
        return x[:1] @ merged

    function = traced(body)
    profile = profiled(lambda: function(X))
    repeat = repeats_of(profile)["weights"]
    assert (marks(repeat), profile.functions[0].prediction) == (["merged"], "measured")
    assert repeat.remedy.startswith("tf_plugin.enable(cache_mb=1)")

    trained = profiled(lambda: (function(X), w.assign(w * 0.99)))
    assert not repeats_of(trained) and "may change from call to call" in str(trained)

    request.addfinalizer(tf_plugin.disable)
    tf_plugin.enable(cache_mb=1)
    cached = traced(body)
    with tf_plugin.record() as runs:
        assert_results_equal([body(X)] * 2, [cached(X), cached(X)], **CLOSE)
    assert runs.cache.hits == 1


def test_freezing_folds_a_scale_and_keeps_the_results(tmp_path):
    kernel, scale = variable(1, 1, 4, 64), variable(64)

    def body(x):
        return tf.nn.conv2d(tf.reshape(x, [1, 128, 128, 4]), kernel, 1, "SAME") * scale  # scale

    repeat = found_in(traced(body), X)["scales"]
    assert marks(repeat) == ["scale"] and repeat.remedy.startswith("tf-plugin optimize --freeze")
    source = saved(tmp_path, body, tf.TensorSpec(X.shape), held=[kernel, scale])
    result = tf_plugin.optimize_saved_model(source, tmp_path / "frozen", freeze=True)
    [frozen] = tf.saved_model.load(result.destination).signatures["serving_default"](X).values()
    assert result.counts["folded_scales"] == 1
    assert_results_equal(body(X), frozen, **CLOSE)


def with_dropout(other_pass, loss_of):
    """A training step that runs its model twice."""
    w = weight()

    def model(x, training):
        return (tf.nn.experimental.stateless_dropout(x, 0.5, [training, 0]) if training else x) @ w

    def step(x):
        with tf.GradientTape() as tape:
            first = model(x, 1)  # a
            second = first if other_pass is None else model(x, other_pass)  # b
            loss = loss_of(first, second)
        return tape.gradient(loss, w), tf.reduce_mean(tf.abs(second))

    return traced(step)


def test_the_edit_for_dropout_changes_only_what_it_says():
    loss_of = lambda first, _: tf.reduce_mean(first**2)
    step, edited = with_dropout(0, loss_of), with_dropout(None, loss_of)
    repeat = found_in(step, X)["dropout"]
    assert marks(repeat) == ["a", "b"] and "changes results" in repeat.remedy
    (gradient, metric), (new_gradient, new_metric) = step(X), edited(X)
    assert_results_equal(gradient, new_gradient)
    assert not np.isclose(metric, new_metric)


@pytest.mark.parametrize("other_pass", [0, 2], ids=["without dropout", "with another draw"])
def test_a_loss_that_compares_two_passes_needs_both(other_pass):
    assert not found_in(with_dropout(other_pass, lambda a, b: tf.reduce_mean((a - b) ** 2)), X)


def test_gradients_that_are_not_added_up_get_no_advice():
    g, d, e = map(weight, range(3))
    critic = lambda x: tf.reduce_mean(tf.tanh(tf.tanh(x @ d) @ e), 1)

    def adversaries(x):
        with tf.GradientTape(persistent=True) as tape:
            fake = critic(tf.tanh(x @ g))
            losses = tf.nn.softplus(-fake), tf.nn.softplus(fake)
        return tape.gradient(losses[0], g), tape.gradient(losses[1], [d, e])

    def penalty(x):
        with tf.GradientTape() as outer:
            with tf.GradientTape() as inner:
                inner.watch(x)
                score = critic(x)
            loss = score + tf.reduce_sum(inner.gradient(score, x) ** 2, 1)
        return outer.gradient(loss, [d, e])

    layer = keras.layers.Dense(256, "tanh")

    def applied_twice(x):
        with tf.GradientTape() as tape:
            loss = layer(layer(x))
        return tape.gradient(loss, layer.trainable_weights)

    for body in (adversaries, penalty, applied_twice):
        assert {each.remedy for each in found_in(traced(body), X).values()} <= {ENABLE}
