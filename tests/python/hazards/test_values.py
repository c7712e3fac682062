"""Look-alikes that must stay apart: values, operands and control flow.

Each test asserts stock TensorFlow's answer, with the plugin on, and that true twins in the same
graph merge.
"""

import pytest
import tensorflow as tf

from hazards.tools import (
    ONE,
    THREE,
    TWO,
    after,
    bits,
    c,
    check,
    expect,
    from_bits,
    live,
    live_and_saved,
    opaque,
    raw,
    session,
    twins,
    v1,
)

pytestmark = pytest.mark.usefixtures("runs")


def test_signed_zero_and_nan_payload():
    patterns = [0x00000000, 0x80000000, 0x7FC00001, 0x7FC00002]
    calls = [opaque(lambda i, b=b: tf.gather(c(from_bits(b)), i)) for b in patterns]

    def f(i, x):
        return (
            [tf.gather(c(from_bits(b)), i) for b in patterns]
            + [g(i) for g in calls]
            + [raw.LeakyRelu(features=x, alpha=a) for a in (0.0, -0.0)]
        )

    for g in live_and_saved(f, c(0), c(-ONE)):
        check([bits(t) for t in g(c(0), c(-ONE))], patterns * 2 + [0x80000000, 0])


def test_operands_that_do_not_commute():
    """String Add concatenates. In Maximum and Minimum, which zero or NaN wins
    depends on position (and on vector width, hence the eager reference)."""
    expect(lambda a, b: (raw.Add(x=a, y=b), raw.Add(x=b, y=a)), [c("a"), c("b")], [b"ab", b"ba"])
    f = lambda a, b: [op(*p) for op in (tf.maximum, tf.minimum) for p in ((a, b), (b, a))]
    for pair in ((0, 0x80000000), (0x7FC00001, 0x7FC00002)):
        for n in (1, 16):
            a, b = [c(from_bits(p, n)) for p in pair]
            check(map(bits, live(f)(a, b)), map(bits, f(a, b)))


def test_add_n_order_and_multiplicity():
    """Both stock CSE passes reorder AddN, so order holds only with them off."""
    off = v1.GraphOptions()
    off.optimizer_options.opt_level = off.optimizer_options.L0
    off.rewrite_options.arithmetic_optimization = off.rewrite_options.OFF
    with session(graph_options=off) as s:
        a, b, d = [v1.placeholder(tf.float32, [1]) for _ in "abd"]
        sums = tf.concat([tf.add_n(t) for t in ([a, b, d], [a, d, b], [a, a, b], [a, b, b])], 0)
        check(s.run(sums, {a: [1e8], b: [1.0], d: [-1e8]}), [0, 1, 2e8, 1e8])


def test_output_ports():
    """Same op, different port; in a FunctionDef also the output's name differs."""
    picks = [
        lambda x: tf.split(x, 2)[0],
        lambda x: tf.split(x, 2)[1],
        lambda x: tf.unique(x).y,
        lambda x: tf.unique(x).idx,
    ]
    calls = [opaque(lambda x, p=p: -p(x)) for p in picks]
    f = lambda x: [-p(x) for p in picks] + [g(x) for g in calls]
    expect(f, [c([5, 7])], [[-5], [-7], [-5, -7], [0, -1]] * 2)


def test_argument_and_result_order():
    """Renaming is free; position is not. Nor is sharing of one argument."""
    calls = [
        opaque(g)
        for g in (
            lambda a, b: (a - b, a * b),
            lambda b, a: (a - b, a * b),
            lambda a, b: (a * b, a - b),
            lambda a, b: (a - b, a * a),
        )
    ]

    def f(x, y):
        twins(lambda: opaque(lambda p, q: (p - q, p * q))(x, y)[0])
        return [list(g(x, y)) for g in calls]

    expect(f, [c(THREE), c(TWO)], [[1, 6], [-1, 6], [6, 1], [1, 9]])


def test_equal_bodies_traced_for_different_shapes():
    """Grappler trusts the argument's shape attribute and folds Size to it."""
    size = opaque(lambda x: raw.Size(input=x) * tf.reduce_max(x))
    expect(lambda a, b: (size(a), size(b)), [c([1, 1]), c([1, 1, 1])], [2, 3])


def test_dead_branches():
    """Equal nodes that differ only in the pivot their control edge comes from."""

    def f(p, x):
        false, true = [tf.identity(t) for t in raw.Switch(data=x, pred=p)]
        branches = []
        for pivot in (false, true):
            with after(pivot):
                branches.append(tf.square(x))
        return raw.Merge(inputs=branches), raw.Merge(inputs=branches[::-1])

    with session() as s:
        p, x = v1.placeholder(tf.bool, []), v1.placeholder(tf.float32, [])
        out = tf.stack([tf.cast(t, tf.float32) for m in f(p, x) for t in m])
        check(s.run(out, {p: False, x: 3.0}), [9, 0, 9, 1])
        check(s.run(out, {p: True, x: 3.0}), [9, 1, 9, 0])


def test_loops_that_differ_in_one_thing():
    def loop(n, start, k=2, less=tf.less, most=None):
        return tf.while_loop(
            lambda i, _: less(i, n),
            lambda i, y: (i + 1, y * k),
            [0, start],
            maximum_iterations=most,
        )[1]

    def f(n, m, x, y):
        return [
            *twins(lambda: loop(n, x)),
            loop(n, x, k=3),
            loop(n, y),
            loop(m, x),
            loop(n, x, less=tf.less_equal),
            loop(n, x, most=2),
        ]

    expect(f, [c(3), c(5), c(1), c(5)], [8, 8, 27, 40, 32, 16, 4])


def test_equal_loops_with_effects():
    """Equal loops that write, and equal read-only loops around a write."""
    v = tf.Variable(1)

    def f(n):
        loop = lambda step: tf.while_loop(
            lambda i, _: i < n, lambda i, y: (i + 1, step(y)), [0, 0]
        )[1]
        read, bump = lambda y: y + v, lambda y: v.assign_add(1)
        return [*twins(lambda: loop(read)), loop(bump), loop(bump), loop(read)]

    expect(f, [c(2)], [2, 2, 3, 5, 10], [v])


def test_tensor_arrays_and_lists():
    """TensorArrayV3 is a resource. A TensorList is a value, safe to share."""
    with session() as s:
        n = v1.placeholder(tf.int32, [])
        out = []
        for value in (1.0, 2.0):
            handle, flow = raw.TensorArrayV3(size=n, dtype=tf.float32)
            flow = raw.TensorArrayWriteV3(handle=handle, index=0, value=value, flow_in=flow)
            out.append(
                raw.TensorArrayReadV3(handle=handle, index=0, flow_in=flow, dtype=tf.float32)
            )
        check(s.run(tf.stack(out), {n: 1}), [1, 2])

    def f(n, x):
        a, b = [tf.TensorArray(tf.float32, n, element_shape=[]) for _ in "ab"]
        return a.write(0, x).stack(), b.write(1, x).stack()

    expect(f, [c(2), c(THREE)], [[3, 0], [0, 3]])
