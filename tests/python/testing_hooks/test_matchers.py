import numpy as np
import pytest
import tensorflow as tf

from tf_plugin.testing import (
    anything,
    assert_that,
    assigned_device,
    attr,
    const,
    constant_value,
    ctrl_deps,
    find_node_by_name,
    inputs,
    name,
    node_with,
    op,
    out,
    to_graph,
)

_ = anything()


@pytest.fixture(scope="module")
def graph_def():
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, [1, 1], name="x")
        zero, pair = tf.constant(0.0, name="zero"), tf.constant([1, 2], name="pair")
        index = tf.negative(tf.unique(pair).idx, name="index")
        with tf.control_dependencies([pair, index]), tf.device("/device:CPU:0"):
            total = tf.add(x, zero, name="sum")
        tf.squeeze(tf.matmul(total, x, transpose_a=True, name="product"), [0, 1], name="squeeze")
        tf.nn.leaky_relu(x, 0.1, name="leaky")
    return graph.as_graph_def()


def failure(graph, node, matcher):
    with pytest.raises(AssertionError) as caught:
        assert_that(find_node_by_name(graph, node), matcher)
    return str(caught.value)


@pytest.mark.parametrize(
    ("node", "matcher"),
    [
        ("sum", node_with(name("sum"), op("AddV2"), assigned_device("/device:CPU:0"))),
        ("sum", inputs(out(node_with(name("x"))), const(0.0))),
        ("sum", node_with(attr("T"), attr("T", tf.float32))),
        ("sum", ctrl_deps(name("pair"), name("index"))),
        ("sum", ctrl_deps(name("index"), name("pair"))),
        ("sum", ctrl_deps(_, name("pair"))),
        ("index", inputs(out(1, node_with(inputs(const([1, 2])))))),
        ("product", node_with(attr("transpose_a", True), inputs(_, _))),
        ("x", node_with(inputs(), ctrl_deps(), attr("shape", tf.TensorShape([1, 1])))),
        ("squeeze", attr("squeeze_dims", [0, 1])),
        ("leaky", attr("alpha", 0.1)),
        ("pair", node_with(constant_value(tf.constant([1, 2])), attr("value", np.int32([1, 2])))),
    ],
)
def test_every_property_matches(graph_def, node, matcher):
    assert_that(find_node_by_name(graph_def, node), matcher)


@pytest.mark.parametrize(
    ("node", "matcher", "message"),
    [
        ("x", name("y"), 'expected name "y" but found "x"'),
        ("x", assigned_device("/GPU:0"), 'expected assigned device "/GPU:0" but found ""'),
        ("sum", inputs(_), "expected input count 1 but found 2"),
        ("index", inputs(out(0, _)), "in input 0: expected output slot 0 but found 1"),
        ("x", attr("T"), "expected attr T but found none"),
        ("product", attr("transpose_a", False), "attr transpose_a = False but found True"),
        ("product", attr("transpose_a", 1), "attr transpose_a = 1 but found True"),
        ("squeeze", attr("squeeze_dims", []), "squeeze_dims = [] but found [0, 1]"),
        ("x", constant_value(1), "but found op Placeholder"),
        ("zero", constant_value(0), "but found Tensor<type: float32"),
        ("zero", constant_value(-0.0), "values: -0.0> but found"),
        ("zero", constant_value([0.0]), "shape: [1]"),
        ("pair", constant_value([1, 3]), "values: 1 2>"),
        ("sum", ctrl_deps(name("pair")), "but found {index, pair}"),
        ("sum", ctrl_deps(name("pair"), name("pair")), "but found {index, pair}"),
        (
            "sum",
            ctrl_deps(name("pair"), node_with(op("Abs"))),
            'at node "index": expected op "Abs" but found "Neg"',
        ),
        ("absent", _, "there is no such node"),
    ],
)
def test_failures_say_what_was_expected_and_found(graph_def, node, matcher, message):
    assert message in failure(graph_def, node, node_with(matcher))


def test_failures_lead_through_nested_inputs(graph_def):
    matcher = node_with(inputs(out(node_with(inputs(_, out(node_with(op("Fill")))))), _))
    assert failure(to_graph(graph_def), "product", matcher).splitlines() == [
        'at node "product": in input 0: at node "sum": in input 1: '
        'at node "zero": expected op "Fill" but found "Const"',
        "Expected: a node with inputs (output 0 of a node with inputs "
        '(anything, output 0 of a node with op "Fill"), anything)',
    ]


def test_a_concrete_function_is_a_graph():
    function = tf.function(lambda: tf.constant("a", name="text")).get_concrete_function()
    assert_that(find_node_by_name(function, "text"), constant_value("a"))
    assert "values: b'a'>" in failure(function, "text", constant_value("b"))


def test_default_attrs_are_filled_in_and_a_bad_graph_is_reported():
    graph = tf.compat.v1.GraphDef(node=[{"name": "y", "op": "MatMul"}])
    assert_that(to_graph(graph)["y"], attr("transpose_b", False))
    graph.node[0].input.append("x")
    with pytest.raises(ValueError, match="node 'y' has the unknown input 'x'"):
        to_graph(graph)
    graph.node.add(name="y")
    with pytest.raises(ValueError, match="two nodes are named 'y'"):
        to_graph(graph)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: bool(op("Neg")), "use assert_that"),
        (lambda: inputs(node_with()), "inputs takes matchers such as out"),
        (lambda: node_with("x"), "node_with takes matchers"),
        (lambda: out(1), "out takes"),
        (lambda: op(1), "the op must be a string"),
        (lambda: attr("T", None), "not NoneType"),
        (lambda: assert_that("x", _), "find_node_by_name"),
        (lambda: to_graph("x"), "must be a GraphDef"),
    ],
)
def test_misuse_is_a_type_error(misuse, message):
    with pytest.raises(TypeError, match=message):
        misuse()
