"""A cached value must never outlive the weights that it came from, whoever writes them."""

import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

import tf_plugin
from hazards.tools import c, check, fn, raw, v1
from tf_plugin._models.files import read_model

X = np.float32([[1, 2], [3, 4]])
EYE = np.eye(2, dtype="float32")


@pytest.fixture(autouse=True)
def caching(runs):
    gc.collect()  # The functions of earlier tests.
    tf_plugin.enable(cache_mb=1)


def squaring(w):
    """Gives a function that checks w @ w @ x, and says whether that was a hit."""
    f = fn(lambda x: (w @ w) @ x)

    def hits():
        with tf_plugin.record() as runs:
            got = f(c(X))
        value = tf.convert_to_tensor(w).numpy()
        check(got, value @ value @ X)
        return runs.cache.hits == 1

    return hits


def restore(w, folder):
    path = tf.train.Checkpoint(w=tf.Variable(X * 3)).write(str(folder / "weights"))
    tf.train.Checkpoint(w=w).read(path)


ROW = lambda: tf.IndexedSlices(c([[5.0, 6.0]]), c([1]), c([2, 2]))
WRITERS = {
    "assign": lambda w, _: w.assign(X + 1),
    "assign_add": lambda w, _: w.assign_add(X),
    "slice": lambda w, _: w[0, 1].assign(7.0),
    "scatter": lambda w, _: w.scatter_add(ROW()),
    "scatter_nd": lambda w, _: w.scatter_nd_update([[0, 0]], [9.0]),
    "function": lambda w, _: fn(lambda: w.assign_sub(X * 3))(),
    "xla": lambda w, _: tf.function(lambda: w.assign_add(X), jit_compile=True)(),
    "fused step": lambda w, _: raw.ResourceApplyGradientDescent(var=w.handle, alpha=2.0, delta=X),
    "sparse step": lambda w, _: raw.ResourceSparseApplyProximalGradientDescent(
        var=w.handle, alpha=1.0, l1=0.0, l2=0.0, grad=[[1.0, 1.0]], indices=[0]
    ),
    "keras": lambda w, _: keras.optimizers.SGD(2.0).apply_gradients([(c(X), w)]),
    "checkpoint": restore,
}


@pytest.mark.parametrize("writer", WRITERS)
def test_each_writer_is_seen(writer, tmp_path):
    w = tf.Variable(X)
    hits = squaring(w)
    assert [hits(), hits()] == [False, True]
    for _ in range(2):
        before = w.numpy()
        WRITERS[writer](w, tmp_path)
        assert hits() == (w.numpy() == before).all()
        assert hits()


def test_work_on_a_lookup_of_constant_ids_is_kept_until_a_row_changes(runs):
    table = tf.Variable(np.float32([[9, 9], [1, 2], [3, 4]]))
    constant = fn(lambda x: tf.gather(table, tf.range(1, 3)) @ EYE[::-1] @ x)
    for count, write in enumerate(
        [
            lambda: None,
            lambda: table.scatter_add(tf.IndexedSlices(c(X), c([1, 2]))),
            fn(lambda: table.scatter_nd_update([[1, 0]], [7.0])),
            lambda: (tf.gather(table, 0), table.assign(table * 2)),
        ]
    ):
        write()
        for _ in range(8):
            got = constant(c(X))
            check(got, table.numpy()[1:] @ EYE[::-1] @ X)
        assert runs.cache.hits > count

    with tf_plugin.record() as varying:
        fn(lambda ids: tf.gather(table, ids) @ EYE[::-1] @ X)(c([1, 2]))
    assert not any(each.pass_name == "tie_tables" for run in varying for each in run.stats.remarks)


def test_memory_that_another_library_owns_is_compared_by_value():
    aligned = np.zeros(32, "float32")
    owned = aligned[-aligned.ctypes.data % 64 // 4 :][:4].reshape(2, 2)
    w = tf.Variable(X)
    w.assign(tf.experimental.dlpack.from_dlpack(owned.__dlpack__()))
    hits = squaring(w)
    assert [hits(), hits()] == [False, True]
    owned += X
    assert (w.numpy() == X).all()
    assert [hits(), hits()] == [False, True]


def test_a_function_that_gets_its_variable_as_an_argument_tells_them_apart():
    f = fn(lambda w, x: (w @ w) @ x)
    a, b = tf.Variable(X), tf.Variable(EYE)
    with tf_plugin.record() as runs:
        check([f(w, c(EYE)) for w in (a, a, b, a)], [X @ X, X @ X, EYE, X @ X])
    assert runs.cache.hits == 1


def test_a_write_in_the_function_itself_is_seen(runs):
    written, frozen = tf.Variable(EYE), tf.Variable(X)

    def step(x):
        written.assign_add(EYE)
        return (written @ written) @ x, (frozen @ frozen) @ x

    step = fn(step)
    for k in (4, 9, 16):
        check(step(c(EYE)), [k * EYE, X @ X])
    assert (runs.cache.hits, runs.cache.misses) == (2, 1)
    assert "written_variable" in {each.reason for run in runs for each in run.stats.remarks}


def test_a_block_in_a_branch_runs_only_with_it(runs):
    w = tf.Variable(X * 0)
    f = fn(lambda takes, x: tf.cond(takes, lambda: tf.linalg.solve(w, EYE) @ x, lambda: x))
    check(f(c(False), c(X)), X)
    with pytest.raises(tf.errors.InvalidArgumentError, match="not invertible"):
        f(c(True), c(X))
    w.assign(EYE / 2)
    check([f(c(True), c(X)) for _ in "ab"], [2 * X] * 2)
    assert runs.cache.hits == 1


def test_random_work_on_weights_is_drawn_anew(runs):
    w = tf.Variable(X)
    f = fn(lambda x: ((w @ w) @ x, (w @ tf.random.normal([2, 2])) @ x))
    (_, first), (_, second) = f(c(X)), f(c(X))
    assert (first != second).numpy().all() and runs.cache.hits == 1


def test_a_caller_that_overwrites_a_result_does_not_reach_the_cache(runs):
    w = tf.Variable(X)
    f = fn(lambda: tf.reshape(w @ w, [4]))
    for _ in range(3):
        result = f()
        check(result, np.ravel(X @ X))
        raw.InplaceAdd(x=result, i=[0], v=[1.0])
    assert runs.cache.hits == 2


def test_calls_and_writes_from_many_threads_each_see_one_version(runs):
    w = tf.Variable(EYE)
    f = fn(lambda x: (w @ w) @ x).get_concrete_function(c(EYE))
    finished, stop = [1], threading.Event()

    def call():
        while not stop.is_set():
            oldest = finished[0]
            got = f(c(EYE)).numpy()
            version = np.sqrt(got[0, 0])
            assert oldest <= version <= finished[0] + 1 and (got == version**2 * EYE).all()

    with ThreadPoolExecutor(3) as pool:
        callers = [pool.submit(call) for _ in range(3)]
        for version in range(2, 60):
            w.assign_add(EYE) if version % 2 else w.assign(version * EYE)
            finished[0] = version
            stop.wait(0.005)
        stop.set()
        for caller in callers:
            caller.result()
    assert runs.cache.hits > 0


def test_weights_that_keep_changing_are_let_go_until_they_rest(runs):
    w = tf.Variable(X)
    hits = squaring(w)
    held = []
    for _ in range(60):
        w.assign_add(EYE)
        assert not hits()
        held.append(runs.cache.bytes > 0)
    assert sum(held) < 10
    assert [hits() for _ in range(70)][-1]


def test_the_budget_counts_weights_and_goes_to_what_saves_most(runs):
    # Each takes 0.72 MB with its weight, so one fits.
    cheap, costly = (tf.Variable(tf.eye(300)) for _ in "ab")
    series = lambda w: tf.linalg.solve(w, tf.linalg.solve(w, tf.linalg.solve(w, w)))
    first, second = fn(lambda x: x @ tf.abs(cheap)), fn(lambda x: x @ series(costly))
    x = tf.ones([1, 300])
    for _ in range(4):
        check([first(x), second(x)], [x, x])
        assert runs.cache.bytes == 720_000
    for f, want in ((second, 1), (first, 0)):
        with tf_plugin.record() as call:
            f(x)
        assert call.cache.hits == want


def test_all_is_freed_with_the_function(runs):
    hits = squaring(tf.Variable(X))
    hits()
    assert runs.cache.bytes == 32
    del hits
    gc.collect()
    assert runs.cache.bytes == 0


def test_a_session_caches_and_a_feed_wins(runs):
    with tf.Graph().as_default(), v1.Session() as session:
        w, x = v1.Variable(X, use_resource=True), v1.placeholder(tf.float32, [2, 2])
        read = w.read_value()
        y = (read @ read) @ x
        session.run(w.initializer)
        check([session.run(y, {x: EYE}) for _ in "ab"], [X @ X] * 2)
        check([session.run(y, {x: EYE, read: k * EYE}) for k in (2, 3)], [4 * EYE, 9 * EYE])
        session.run(w.assign(EYE))
        check(session.run(y, {x: X}), X)
    assert runs.cache.hits == 1


def test_the_op_stays_out_of_what_is_saved_frozen_or_converted(runs, tmp_path):
    module = tf.Module()
    module.w = tf.Variable(X)
    module.f = tf.function(lambda x: (module.w @ module.w) @ x, [tf.TensorSpec([2, 2])])
    module.f(X), module.f(X)
    assert runs.cache.hits == 1
    traced = module.f.get_concrete_function()
    tf.saved_model.save(module, tmp_path / "saved", traced)
    tf_plugin.optimize_saved_model(tmp_path / "saved", tmp_path / "rewritten")
    kept = [
        convert_variables_to_constants_v2(traced).graph.as_graph_def(),
        tf_plugin.optimize_graph(traced.graph.as_graph_def(), ["Identity"]).graph_def,
        *(read_model(str(tmp_path / name)) for name in ("saved", "rewritten")),
    ]
    assert not any("_TfPluginCached" in str(each) for each in kept)
    assert tf.lite.TFLiteConverter.from_concrete_functions([traced], module).convert()


def test_it_is_off_unless_asked_for():
    tf_plugin.enable()
    hits = squaring(tf.Variable(X))
    assert [hits(), hits()] == [False, False]
    tf_plugin.enable(cache_mb=1)
    hits = squaring(tf.Variable(X))
    assert [hits(), hits()] == [False, True]
