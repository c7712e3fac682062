"""A table that is gathered from and read whole. Its reads must stop copying, and nothing else."""

import threading

import numpy as np
import pytest
import tensorflow as tf
from random_programs.structure import ops_in_loops
from tensorflow.python.eager import context

from benchmarks.executed import count_ops
from hazards.tools import c, check, fn, opaque, raw, round_trips
from tf_plugin._runtime.hooks import switched

pytestmark = pytest.mark.usefixtures("runs")

ROWS = np.float32([[1, 2], [3, 4], [5, 6]])


def scores(table, ids):
    return tf.matmul(tf.gather(table, ids), table, transpose_b=True)


def add_one(table, ids):
    raw.ResourceScatterAdd(resource=table.handle, indices=ids, updates=1.0)


def reads_copy(table):
    address = lambda: raw.ReadVariableOp(resource=table.handle, dtype=table.dtype)
    first, second = address(), address()
    return not np.shares_memory(first._numpy(), second._numpy())


def run(f, *args):
    """The result, and how many sparse reads of variables gave it."""
    with context.collect_graphs(optimized=True) as graphs:
        result = f(*args)
    return result, sum(n for op, n in count_ops(graphs).items() if "ResourceGather" in op)


def module_of(table, **functions):
    module = tf.Module()
    module.table = table
    for name, f in functions.items():
        setattr(module, name, tf.function(f, [tf.TensorSpec([None], tf.int32)], autograph=False))
    return module


def test_reads_stop_copying_even_after_an_eager_gather():
    table = tf.Variable(ROWS)
    want = scores(table, [2, 0])
    assert reads_copy(table)
    got, gathers = run(fn(lambda ids: scores(table, ids)), c([2, 0]))
    check(got, want)
    assert gathers == 0 and not reads_copy(table)


def test_a_rewritten_file_never_starts_the_copies():
    table = tf.Variable(ROWS)
    embed = fn(lambda ids: tf.gather(table, ids))

    def generate(ids):
        step = lambda ids: [tf.argmin(embed(ids) @ tf.transpose(table), 1, tf.int32)]
        return tf.while_loop(lambda _: True, step, [ids], maximum_iterations=2)[0]

    module = module_of(table, f=generate)
    live = module.f([2, 1])
    with switched(on=False):
        saved, rewritten = round_trips(module)
        check([live, rewritten.f([2, 1])], [saved.f([2, 1])] * 2)
    assert not reads_copy(table)
    assert reads_copy(saved.table) and not reads_copy(rewritten.table)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64", "int32", "int8", "complex64"])
def test_each_kind_of_gather_gives_what_it_gave(dtype):
    table = tf.Variable(tf.cast(ROWS, dtype))

    def f(ids):
        rows = [tf.gather(table, each) for each in (ids, ids[0, 0], tf.cast(ids[:0], tf.int64))]
        return *rows, tf.gather_nd(table, ids), tf.equal(table, tf.cast(1, dtype))

    ids = c([[2, 1], [0, 0]])
    got, gathers = run(fn(f), ids)
    check(got, f(ids))
    assert gathers == 0
    whichever_fails_first = r"is not in \[0, 3\)|does not index into param shape \[3,2\]"
    with pytest.raises(tf.errors.InvalidArgumentError, match=whichever_fails_first):
        fn(lambda ids: f(ids[None]))(c([3, 0]))


def test_a_gather_with_batches_keeps_its_table_as_it_is():
    batched, plain = tf.Variable(ROWS), tf.Variable(ROWS)

    def f(ids):
        picked = raw.ResourceGather(
            resource=batched.handle, indices=ids, dtype="float32", batch_dims=1
        )
        return picked, tf.sin(batched), scores(plain, ids)

    got, gathers = run(fn(f), c([1, 0, 1]))
    assert gathers == 1 and not reads_copy(plain)
    check(got, f(c([1, 0, 1])))


def test_a_bad_id_in_a_table_of_empty_rows_still_fails():
    empty, plain = tf.Variable(ROWS[:, :0]), tf.Variable(ROWS)
    f = fn(lambda ids, others: (scores(empty, ids), scores(plain, others)))
    assert run(f, c([0]), c([0]))[1] == 1 and not reads_copy(plain)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"3 is not in \[0, 3\)"):
        f(c([3]), c([0]))


def test_a_gather_keeps_its_place_among_writes():
    table = tf.Variable(ROWS)

    def f(ids):
        table.assign(ROWS)
        before = tf.gather(table, ids)
        table.assign_add(ROWS)
        return before, tf.gather(table, ids), tf.reduce_sum(table)

    got, gathers = run(fn(f), c([1]))
    check(got, [[[3, 4]], [[6, 8]], 42])
    assert gathers == 0


@pytest.mark.parametrize("wrap", [lambda f: f, opaque], ids=["direct", "called"])
def test_a_step_with_sparse_updates_keeps_its_gathers(runs, wrap):
    trained, frozen = tf.Variable(ROWS), tf.Variable(ROWS)
    update = wrap(lambda ids: add_one(trained, ids))

    def step(ids):
        before = scores(trained, ids) - scores(frozen, ids)
        update(ids)
        return before

    step = fn(step)
    check(run(step, c([0])), [[[0, 0, 0]], 1])
    check(step(c([0])), [[8, 7, 11]])
    assert reads_copy(trained) and not reads_copy(frozen)
    assert "sparse_access" in {each.reason for run in runs for each in run.stats.remarks}


def test_a_table_that_is_only_gathered_from_stays_and_a_returned_read_keeps_its_value():
    gathered, returned, tied = (tf.Variable(ROWS) for _ in range(3))

    def f(ids):
        return (
            tf.gather(gathered, ids),
            scores(returned, ids),
            returned.read_value(),
            scores(tied, ids),
        )

    got, gathers = run(fn(f), c([0]))
    returned.scatter_add(tf.IndexedSlices(ROWS[:1], c([0])))
    check(got[2], ROWS)
    assert gathers == 1 and not reads_copy(tied)


def test_sparse_updates_from_another_thread_are_all_kept():
    table = tf.Variable(tf.zeros([50, 2]))
    serve = fn(lambda ids: scores(table, ids))
    assert run(serve, c([1]))[1] == 0
    update = fn(lambda: add_one(table, tf.range(50)))
    trainer = threading.Thread(target=lambda: [update() for _ in range(300)])
    trainer.start()
    while trainer.is_alive():
        serve(c([1]))
    check(serve(c([1])), np.full([1, 50], 2 * 300**2))


def test_gradients_of_a_rewritten_file_keep_their_values_and_their_kind():
    table = tf.Variable(ROWS)
    module = module_of(
        table, tied=lambda ids: scores(table, ids), embed=lambda ids: tf.gather(table, ids)
    )

    def gradient(model, name):
        with tf.GradientTape() as tape:
            y = tf.square(getattr(model, name)([2, 2, 0]))
        found = tape.gradient(y, model.table)
        return type(found), tf.convert_to_tensor(found).numpy().tolist()

    live = gradient(module, "tied")
    with switched(on=False):
        saved, rewritten = round_trips(module)
        assert live == gradient(saved, "tied")
        assert [run(each.tied, c([1]))[1] for each in (saved, rewritten)] == [1, 0]
        for name in ("tied", "embed"):
            assert gradient(rewritten, name) == gradient(saved, name)


def test_copies_go_on_while_anything_else_has_the_variable_in_hand():
    table = tf.Variable(ROWS)
    serve = fn(lambda ids: scores(table, ids))
    in_hand = tf.stack([table.handle, table.handle])  # A handle's copy counts as an op does.
    check(serve(c([1])), scores(table, [1]))
    serve(c([1]))
    assert reads_copy(table)
    del in_hand
    serve(c([1]))
    assert not reads_copy(table)


def in_a_loop(table, ids, term):
    step = lambda i, total: (i + 1, total + term(tf.gather(table, ids[i][None])))
    return tf.while_loop(lambda i, _: i < tf.size(ids), step, (0, tf.zeros([1, 2])))[1]


def checked_rows(table, ids):
    with tf.control_dependencies([tf.debugging.assert_less(ids, 3)]):
        return tf.gather(table, ids)


READS = {
    "read after the loop": (lambda t, ids: in_a_loop(t, ids, tf.sin) @ tf.transpose(t), 1),
    "read in the loop": (lambda t, ids: in_a_loop(t, ids, lambda row: (row * t)[:1]), 0),
    "behind a check": (lambda t, ids: checked_rows(t, ids) @ tf.transpose(t), 0),
    "in two callees": (
        lambda t, ids: fn(lambda x: x @ tf.transpose(t))(fn(lambda i: tf.gather(t, i))(ids)),
        0,
    ),
}


@pytest.mark.parametrize(("f", "gathers"), READS.values(), ids=READS)
def test_a_rewritten_file_reads_a_table_no_more_often_than_its_source(f, gathers):
    table = tf.Variable(ROWS)
    module = module_of(table, f=lambda ids: f(table, ids))
    want = module.f([2, 1])
    reads = []
    with switched(on=False):
        for model in round_trips(module):
            with context.collect_graphs(optimized=True) as graphs:
                check(model.f([2, 1]), want)
            looped = sum(ops_in_loops(graph)["ReadVariableOp"] for graph in graphs)
            reads.append((count_ops(graphs)["ReadVariableOp"], looped))
    assert reads[0] == reads[1] and count_ops(graphs)["ResourceGather"] == gathers
