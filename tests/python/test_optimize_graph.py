import layer_twice
import pytest
import tensorflow as tf

import tf_plugin

v1 = tf.compat.v1


@pytest.fixture
def graph_def():
    with tf.Graph().as_default() as graph:
        x, w = v1.placeholder(tf.float32, [1, 1], "x"), tf.Variable([[3.0]], name="w")
        tf.identity(layer_twice.body(x, w), "out")
    return graph.as_graph_def()


def test_the_result_runs_and_the_input_is_untouched(graph_def):
    original = graph_def.SerializeToString(deterministic=True)
    result = tf_plugin.optimize_graph(graph_def, ["out:0", "w/Assign"])
    assert graph_def.SerializeToString(deterministic=True) == original
    assert [node.op for node in result.graph_def.node].count("MatMul") == 1
    assert result.stats.nodes_after == len(result.graph_def.node) < result.stats.nodes_before
    assert result.graph_def.versions == graph_def.versions
    with tf.Graph().as_default(), v1.Session() as session:
        tf.import_graph_def(result.graph_def, name="")
        session.run("w/Assign")
        assert session.run("out:0", {"x:0": [[2.0]]}).ravel().tolist() == [6, 6]


def test_a_second_run_returns_an_equal_copy(graph_def):
    once = tf_plugin.optimize_graph(graph_def, "out").graph_def
    twice = tf_plugin.optimize_graph(once, "out")
    assert twice.graph_def == once and twice.graph_def is not once
    assert twice.stats.merges == ()


def test_feeds_and_options_are_refusals_with_reasons(graph_def):
    for arguments, reason in [({"feeds": ["second:0"]}, "fed"), ({"exclude": ["s*d"]}, "excluded")]:
        stats = tf_plugin.optimize_graph(graph_def, ["out"], **arguments).stats
        assert [(r.name, r.twin, r.reason) for r in stats.refusals] == [("second", "first", reason)]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"outputs": ["typo"]}, ValueError, "output 'typo' is not in the graph"),
        ({"outputs": ["out:1"]}, ValueError, "output 'out:1' is not in the graph"),
        ({"outputs": []}, ValueError, "outputs is empty"),
        ({"feeds": ["typo:0"]}, ValueError, "feed 'typo:0' is not in the graph"),
        ({"outputs": [3]}, TypeError, "outputs must hold names, not int"),
        ({"graph_def": b""}, TypeError, "graph_def must be a GraphDef, not bytes"),
        ({"pases": []}, ValueError, "no option 'pases'"),
    ],
)
def test_bad_arguments_name_the_cause(graph_def, arguments, error, message):
    with pytest.raises(error, match=message):
        tf_plugin.optimize_graph(**{"graph_def": graph_def, "outputs": ["out"]} | arguments)


def test_a_malformed_graph_is_a_value_error_that_names_the_node(graph_def):
    graph_def.node.add(name="bad", op="Neg", input=["nowhere"])
    with pytest.raises(ValueError, match="node 'bad' has input 'nowhere'"):
        tf_plugin.optimize_graph(graph_def, ["out"])
