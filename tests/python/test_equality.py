import collections
import re

import numpy as np
import pytest
import tensorflow as tf
from small_graphs import graph_of, traced

from tf_plugin import graphs_equal

v1 = tf.compat.v1


def on_device(x):
    with tf.device("/CPU:0"):
        return -x


def nested(op):
    return lambda x: tf.function(lambda y: tf.cond(y[0] > 0, lambda: op(y), lambda: y))(x)


def capturing(value):
    tensor = tf.constant(np.full(200, value, np.float32))
    return lambda x: x[0] * tensor


Pair, Other = collections.namedtuple("Pair", "a b"), collections.namedtuple("Pair", "a c")
NAN, OTHER_NAN = np.array([0x7FC00001, 0x7FC00002], np.uint32).view(np.float32)


@pytest.mark.parametrize(
    ("first", "second", "difference"),
    [
        (lambda x: -x, lambda x: abs(x), "the op is Neg in the first and Abs in the second"),
        (lambda x, y: x - y, lambda y, x: x - y, r"'sub' \(Sub\).*input list is \(x, y\)"),
        (lambda x: tf.cast(x, tf.int32), lambda x: tf.cast(x, tf.int64), "'DstT' is DT_INT32"),
        (lambda x: tf.split(x, 2)[0], lambda x: tf.split(x, 2)[1], r"\(split:1\) in the second"),
        (lambda x: -x, on_device, "the device is '' in the first"),
        (lambda x: x * 0.0, lambda x: x * -0.0, "attr 'value'"),
        (lambda x: x * np.array([NAN]), lambda x: x * np.array([OTHER_NAN]), "attr 'value'"),
        (lambda x: [x, -x], lambda x: [-x, x], "at nodes"),
        (lambda x: {"a": x}, lambda x: {"b": x}, "the results are {'a'"),
        (lambda x: Pair(x, x), lambda x: Other(x, x), "the results are"),
        (lambda x: [x, None], lambda x: [None, x], "the results are"),
        (lambda x: x, lambda x: (x, -x)[0], "only the second has node 'Neg'"),
        (nested(tf.sin), nested(tf.cos), "inside those.*inside those.*Sin in the first and Cos"),
        (capturing(1), capturing(2), "captured tensor 0"),
    ],
)
def test_one_difference_counts_and_is_found(first, second, difference):
    for body in (first, second):
        assert graphs_equal(traced(body), traced(body))
    result = graphs_equal(traced(first), traced(second))
    assert not result
    assert re.search(difference, result.difference), result.difference


def test_argument_types_and_shapes_count():
    negate = lambda *spec: traced(lambda x: -x, tf.TensorSpec(*spec))
    assert "attr 'T'" in graphs_equal(negate([2]), negate([2], tf.int32)).difference
    assert "arguments" in graphs_equal(negate([2]), negate([3])).difference


def test_what_is_bound_may_be_renamed():
    def first(x):
        return nested(tf.sin)(x) + capturing(1)(x)[0]

    def second(other):
        with tf.name_scope("scope"):
            return nested(tf.sin)(other) + capturing(1)(other)[0]

    result = graphs_equal(traced(first), traced(second))
    assert result and result.difference is None
    assert graphs_equal(
        graph_of("x Placeholder", "n Neg x"), graph_of("other Neg x", "x Placeholder")
    )


def test_lowered_loops_may_be_renamed():
    def loop(name, limit):
        v1.disable_control_flow_v2()
        try:
            with tf.Graph().as_default() as graph:
                tf.while_loop(lambda i: i < limit, lambda i: i + 1, [0], name=name)
        finally:
            v1.enable_control_flow_v2()
        return graph.as_graph_def()

    assert graphs_equal(loop("a", 3), loop("b", 3))
    assert not graphs_equal(loop("a", 3), loop("a", 4))


def test_what_is_free_goes_by_name():
    def resource(**arguments):
        with tf.Graph().as_default() as graph:
            tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=[], **arguments)
        return graph.as_graph_def()

    def stub(name):
        graph = graph_of("x Placeholder", f"call {name} x")
        graph.library.function.add().signature.name = name
        return graph

    assert (
        "names differ"
        in graphs_equal(graph_of("x Placeholder"), graph_of("y Placeholder")).difference
    )
    assert graphs_equal(resource(shared_name="v", name="a"), resource(shared_name="v", name="b"))
    assert not graphs_equal(resource(shared_name="v"), resource(shared_name="w"))
    assert not graphs_equal(resource(name="a"), resource(name="b"))
    assert graphs_equal(stub("f"), stub("f"))
    assert not graphs_equal(stub("f"), stub("g"))


def test_none_and_other_types():
    function = traced(lambda x: -x)
    assert graphs_equal(None, None)
    assert not graphs_equal(function, None) and not graphs_equal(None, v1.GraphDef())
    assert graphs_equal(function, function.function_def)
    assert not graphs_equal(function, function.graph.as_graph_def())
    with pytest.raises(TypeError, match=r"argument 'b' must be .* not int"):
        graphs_equal(None, 3)
    with pytest.raises(TypeError, match=r"argument 'a' must be .* not Function"):
        graphs_equal(tf.function(lambda: 1), function)
