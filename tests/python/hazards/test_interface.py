"""Look-alikes that must stay apart: a graph's interface and saved functions.

Each test asserts stock TensorFlow's answer, with the plugin on, and that true twins in the same
graph merge.
"""

import time

import numpy as np
import pytest
import tensorflow as tf

from hazards.tools import (
    ONE,
    THREE,
    c,
    check,
    expect,
    fn,
    live_and_saved,
    merging,
    opaque,
    raw,
    round_trips,
    session,
    twins,
    v1,
    with_twins,
)

pytestmark = pytest.mark.usefixtures("runs")


def test_feeds_and_fetches():
    """A fed node is not what its op says; a fetched name must survive."""
    with session() as s:
        p, q = [v1.placeholder(tf.float32, []) for _ in "ab"]
        a, b = tf.square(p), tf.square(p)
        k, k2 = c(1.0), c(1.0)
        out = tf.stack([-a, -b, k * q, k2 * q])
        check(s.run(out, {p: 2.0, q: 3.0, a: 5.0, k2: 2.0}), [-5, -4, 3, 6])
        check(s.run(out, {p: 2.0, q: 3.0, b: 5.0, k: 2.0}), [-4, -5, 6, 3])
        check(s.run([a, b, out], {p: 2.0, q: 3.0}), [4, 4, [-4, -4, 3, 3]])


def test_devices_colocation_and_collectives():
    """One shared_name on two devices is two variables."""
    with session(device_count={"CPU": 2}) as s:
        x = v1.placeholder(tf.float32, [1])
        inits, reads, sums = [], [], []
        for i in range(2):
            with tf.device(f"/CPU:{i}"):
                h = raw.VarHandleOp(dtype=tf.float32, shape=[1], shared_name="v")
            with v1.colocate_with(h):
                inits.append(raw.AssignVariableOp(resource=h, value=[i + 1.0]))
                reads.append(raw.ReadVariableOp(resource=h, dtype=tf.float32) * x)
                sums.append(
                    raw.CollectiveReduceV2(
                        input=x,
                        group_size=2,
                        group_key=1,
                        instance_key=1,
                        ordering_token=[],
                        merge_op="Add",
                        final_op="Id",
                        timeout_seconds=5,
                    )
                )
        s.run(inits)
        with v1.colocate_with(h):
            twins(lambda: raw.ReadVariableOp(resource=h, dtype=tf.float32) * x)
        check(s.run(tf.concat(reads + sums, 0), {x: [3.0]}), [3, 6, 6, 6])


def test_function_attributes():
    """Equal bodies: XLA clamps a bad index, and api_implements swaps the body."""
    pick = lambda x, i: tf.gather(x, i)
    compiled, normal = tf.function(pick, jit_compile=True, autograph=False), opaque(pick)
    x, bad = c([1.0, 2.0]), c(9)
    check([compiled(x, bad)], [2])
    for first, second in ((normal, compiled), (compiled, normal)):
        for f in live_and_saved(lambda x, i: (first(x, i), second(x, i)), x, bad):
            check(f(x, c(1)), [2, 2])
            with pytest.raises(tf.errors.InvalidArgumentError):
                f(x, bad)

    api = f"hazard{time.monotonic_ns()}"
    untagged = fn(lambda x: x + 1)
    generic = fn(lambda x: x + 1, api_implements=api, api_preferred_device="GPU")
    on_cpu = fn(lambda x: x + 100, api_implements=api, api_preferred_device="CPU")

    def g(x):
        on_cpu.get_concrete_function(x).add_to_graph()  # in the library, never called
        with tf.device("/CPU:0"):
            return untagged(x), generic(x)

    expect(g, [c(ONE)], [2, 101], [on_cpu])


def test_custom_gradients():
    """Forward bodies differ only in the _gradient_op_type attribute."""

    def scaled(k):
        @tf.custom_gradient
        def f(x):
            return x * x, lambda dy: dy * k

        return fn(f)

    m = tf.Module()
    m.f, m.g = scaled(10.0), scaled(100.0)
    m.both = with_twins(lambda x: m.f(x) + m.g(x))
    x = c(THREE)
    for f in (m.f, m.g, m.both):
        f.get_concrete_function(x)
    for model in (m, *round_trips(m)):
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(x)
            ys = [model.f(x), model.g(x), merging(model.both)(x)]
        check([tape.gradient(y, x) for y in ys], [10, 100, 110])


def test_saved_functions_with_equal_bodies():
    """Captures, argument names, shapes and result structure are stored per
    function name in the object graph, outside the FunctionDef."""
    m = tf.Module()
    m.v, m.w = tf.Variable(2.0), tf.Variable(3.0)
    m.k, m.k2 = c(np.full(200, 5, np.float32)), c(np.full(200, 7, np.float32))
    saved = lambda f, shape=(): tf.function(f, [tf.TensorSpec(shape)], autograph=False)
    m.by_v, m.by_w = saved(lambda x: x * m.v), saved(lambda x: x * m.w)
    m.by_k, m.by_k2 = saved(lambda x: x * m.k[0]), saved(lambda x: x * m.k2[0])
    m.left, m.right = saved(lambda a: {"left": -a}), saved(lambda b: {"right": -b})
    m.wide = saved(lambda a: {"left": -a}, [2])
    m.all = with_twins(lambda x: [m.by_w(x), m.by_k(x), m.by_k2(x), *twins(lambda: m.by_v(x))])
    m.all.get_concrete_function(c(ONE))
    for r in round_trips(m, signatures={"left": m.left, "right": m.right}):
        x = c(ONE)
        check([r.by_v(x), r.by_w(x), r.by_k(x), r.by_k2(x)], [2, 3, 5, 7])
        check(merging(r.all)(x), [3, 5, 7, 2, 2])
        check(
            [r.left(a=x), r.right(b=x), r.signatures["left"](a=x), r.signatures["right"](b=x)],
            [{"left": -1}, {"right": -1}] * 2,
        )
        check([r.wide(c([1.0, 2.0]))], [{"left": [-1, -2]}])
