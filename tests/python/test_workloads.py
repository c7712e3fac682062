"""The benchmark's programs execute no more heavy ops than their by-hand forms."""

import importlib

import numpy as np
import pytest
import tensorflow as tf

import tf_plugin
from benchmarks import workloads
from benchmarks.executed import count_heavy_ops, count_ops, executed_graphs


def execute(body, args):
    function = tf.function(lambda *xs: body(*xs), autograph=False)
    return executed_graphs(function, *args), function(*args)


def compare_with_stock(program):
    """The graphs executed with the plugin and without it."""
    ours, our_outputs = execute(program.as_written, program.args)
    tf_plugin.disable()
    stock, stock_outputs = execute(program.as_written, program.args)
    for got, want in zip(our_outputs, stock_outputs, strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-6)
    return ours, stock


BOTH = [
    "encoder_twice",
    "loaded_twice",
    "shared_backbone",
    "train_step",
    "wide_and_deep",
    "lstm_twice",
]


@pytest.mark.parametrize(
    ("name", "keras"),
    [(name, keras) for name in BOTH for keras in ("keras", "tf_keras")]
    + [("while_twice", "keras"), ("lstm_train_step", "keras")],
)
def test_as_few_heavy_ops_as_by_hand(runs, name, keras):
    program = getattr(workloads, name)(importlib.import_module(keras))
    ours, stock = compare_with_stock(program)
    by_hand, _ = execute(program.by_hand, program.args)
    assert count_heavy_ops(ours) <= count_heavy_ops(by_hand) < count_heavy_ops(stock)
    assert count_ops(ours)["LoopCond"] == count_ops(by_hand)["LoopCond"]


@pytest.mark.parametrize(
    ("name", "counts"), [("autoregressive_flow", [3, 6]), ("gaussian_process", [11, 13])]
)
def test_tensorflow_probability(runs, name, counts):
    graphs = compare_with_stock(getattr(workloads, name)(None))
    assert list(map(count_heavy_ops, graphs)) == counts


@pytest.mark.parametrize("keras", ["keras", "tf_keras"])
@pytest.mark.parametrize("layer", ["GRU", "LSTM"])
def test_recurrent_layers_merge_only_on_the_same_input(runs, keras, layer):
    encode = getattr(importlib.import_module(keras).layers, layer)(4)
    x = tf.random.stateless_normal([2, 5, 3], (1, 2))
    encode(x)
    body = lambda x, y: [encode(x), encode(x), encode(y)]
    graphs = compare_with_stock(workloads.Program(body, None, [x, -x]))
    # tf_keras keeps each loop inside a call.
    assert [ops["LoopCond"] + ops["PartitionedCall"] for ops in map(count_ops, graphs)] == [2, 3]
