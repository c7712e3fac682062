import collections
import functools
import importlib
import random

import keras
import networkx as nx
import numpy as np
import pytest
import tensorflow as tf
from random_programs.structure import producer, shuffled
from small_graphs import graph_of, traced

import tf_plugin
from benchmarks import models
from tf_plugin import find_repeats, signature


def graph_of_model(model):
    spec = tf.TensorSpec(model.input.shape, model.input.dtype)
    return traced(lambda x: model(x), spec).graph.as_graph_def()


def assert_sound(graph_def, report):
    """Copies are equal, convex and apart."""
    graph = nx.DiGraph((producer(ref), node.name) for node in graph_def.node for ref in node.input)
    uses = collections.Counter()
    for block in report.repeated_code:
        assert len({signature(graph_def, copy) for copy in block.copies}) == 1
        for copy in block.copies:
            uses.update(copy)
            left_to = {after for node in copy for after in graph[node]} - set(copy)
            assert not any(set(copy) & set(layer) for layer in nx.bfs_layers(graph, list(left_to)))
    assert set(uses.values()) <= {1}


def node_sets(report, rename=str):
    return [{frozenset(map(rename, copy)) for copy in code.copies} for code in report.repeated_code]


SMALL_TRANSFORMER = functools.partial(models.transformer, layers=5, dim=8)


@pytest.mark.parametrize("keras_name", ["keras", pytest.param("tf_keras", marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("build", "count", "products", "scope"),
    [
        (SMALL_TRANSFORMER, 5, 8, "multi_head_attention"),
        pytest.param(models.transformer, 12, 8, "multi_head_attention", marks=pytest.mark.slow),
        pytest.param(models.resnet, 16, 2, "conv2_block1_out", marks=pytest.mark.slow),
    ],
)
def test_the_top_finding_is_the_models_block_whatever_the_names(
    keras_name, build, count, products, scope
):
    model = build(importlib.import_module(keras_name))
    report = find_repeats(model)
    top = report.repeated_code[0]
    assert top.count == count
    assert (
        sum(n for op, n in top.ops.items() if op[-6:] in ("MatMul", "tMulV2", "Einsum", "Conv2D"))
        == products
    )
    assert scope in top.scopes[0]
    assert report.duplicate_work == []

    graph_def = graph_of_model(model)
    report = find_repeats(graph_def)
    assert_sound(graph_def, report)
    scrambled, names = shuffled(graph_def, random.Random(0))
    assert node_sets(find_repeats(scrambled)) == node_sets(report, names.get)


def test_random_graphs_give_sound_blocks():
    found = 0
    for seed in range(60):
        rng = random.Random(seed)
        steps = [
            (rng.choice(["Sub", "Pow"]), rng.randint(1, 3), rng.randint(1, 4)) for _ in range(7)
        ]
        lines = [f"n{i} Placeholder" for i in range(4)]
        for op, back, other in steps * 6:
            i = len(lines)
            op = "RealDiv" if rng.random() < 0.06 else op  # A flaw in one copy.
            lines.append(f"n{i} {op} n{i - back} n{i - other}")
        report = find_repeats(graph_of(*lines))
        assert_sound(graph_of(*lines), report)
        found += bool(report.repeated_code)
    assert found > 50


def test_a_frozen_models_layers_repeat_though_their_weights_differ():
    def body(x):
        for i in range(8):
            with tf.name_scope(f"net/layer_{i}"):
                x = tf.nn.relu(x @ np.full((2, 2), i + 2, np.float32) + float(i))
        return x

    top = find_repeats(traced(body, tf.TensorSpec([1, 2]))).repeated_code[0]
    assert top.scopes == [f"net/layer_{i}" for i in range(8)]
    assert top.node_ops == ["MatMul", "AddV2", "Relu"] and top.edges == [(0, 1), (1, 2)]


@pytest.fixture(scope="module")
def saved_model(tmp_path_factory):
    module = tf.Module()
    module.w = tf.Variable(tf.eye(16))
    table = np.arange(256, dtype=np.float32).reshape(16, 16)

    def head(name, op):
        def body(x):
            with tf.name_scope(name):
                with tf.name_scope("encoder"):
                    x = tf.tanh(tf.tanh(x @ module.w) @ module.w)
                return op(x @ table)

        return tf.function(body)

    left, right, again = head("left", tf.sin), head("right", tf.cos), head("again", tf.cos)

    def serve(x):
        noise = [tf.random.normal([1]), tf.random.normal([1])]
        return left(x), right(x), again(-x), *noise

    module.serve = tf.function(serve, [tf.TensorSpec([1, 16])])
    path = tmp_path_factory.mktemp("model")
    tf.saved_model.save(module, path, {"one": module.serve, "two": module.serve})
    return path


def test_a_saved_model_has_all_three_sections(saved_model):
    report = find_repeats(saved_model)
    merged, refused = report.duplicate_work
    assert (merged.merged, merged.heavy_ops, merged.ops) == (True, 3, {"MatMul": 3, "Tanh": 2})
    assert {merged.scope.split("/")[0], merged.twin_scope.split("/")[0]} == {"left", "right"}
    assert merged.signatures == ["one", "two"]
    assert (refused.merged, refused.reason) == (False, "stateful")

    top = report.repeated_code[0]
    assert (top.kind, top.count, top.ops["Cos"]) == ("function", 2, 1)
    (constant,) = report.repeated_constants
    assert (constant.dtype, constant.shape, constant.count) == ("float", [16, 16], 3)
    assert constant.saved_bytes == constant.bytes >= 1024  # The copy in a function that goes.


def test_the_report_predicts_what_the_plugin_merges(saved_model, runs):
    tf.saved_model.load(saved_model).signatures["one"](tf.ones([1, 16]))
    products = sum(merge.op == "MatMul" for run in runs for merge in run.stats.merges)
    assert products == find_repeats(saved_model).duplicate_work[0].heavy_ops


def test_the_model_is_never_executed():
    calls, w = [], tf.Variable(1.0)
    function = traced(
        lambda x: [tf.py_function(calls.append, [x], tf.float32), tf.sin(w) + tf.sin(w)]
    )
    with tf_plugin.record() as runs:
        assert find_repeats(function).duplicate_work[0].ops == {"Sin": 1}
    assert not calls and not runs


def test_unknown_ops_are_worked_around_with_a_note():
    report = find_repeats(graph_of("x Placeholder", "a Sin x", "b Sin x", "c Custom a b"))
    assert report.duplicate_work[0].ops == {"Sin": 1}
    assert "'Custom'" in report.notes[0]


def test_nothing_to_gain_is_one_line():
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(2)], name="tiny")
    assert str(find_repeats(model)) == "Nothing to gain: no work, code or constant repeats in tiny."


def test_bad_arguments_name_the_cause():
    with pytest.raises(TypeError, match="argument 'model' must be a path"):
        find_repeats(3)
    with pytest.raises(ValueError, match="inputs of Keras model 'unbuilt' are not known"):
        find_repeats(keras.Sequential([keras.layers.Dense(2)], name="unbuilt"))
