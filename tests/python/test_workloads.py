"""The benchmark's programs execute no more heavy ops than their by-hand forms."""

import functools
import importlib

import pytest
import tensorflow as tf

from benchmarks import workloads
from benchmarks.executed import count_heavy_ops, count_ops
from tf_plugin.testing import assert_no_duplicate_work, assert_same_results, optimized_graph


@pytest.fixture(autouse=True)
def shallow_models(monkeypatch):
    """The benchmark runs them at full depth."""
    for name, depth in (("transformer", 2), ("bilstm", 1)):
        build = getattr(workloads, name)
        monkeypatch.setattr(workloads, name, functools.partial(with_depth, build, depth))


def with_depth(build, depth, keras, **options):
    return build(keras, **options | {"layers": depth})


def as_function(body):
    return tf.function(lambda *xs: body(*xs), autograph=False)


def compare_with_stock(function, args):
    """The graphs executed with the plugin and without it."""
    assert_same_results(function, *args)
    return [[optimized_graph(function, *args, plugin=plugin)] for plugin in (True, False)]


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
    function = as_function(program.as_written)
    ours, stock = compare_with_stock(function, program.args)
    by_hand = [optimized_graph(as_function(program.by_hand), *program.args, plugin=False)]
    assert count_heavy_ops(ours) <= count_heavy_ops(by_hand) < count_heavy_ops(stock)
    assert count_ops(ours)["LoopCond"] == count_ops(by_hand)["LoopCond"]
    assert_no_duplicate_work(function, *program.args)
    with pytest.raises(AssertionError, match="repeats"):
        assert_no_duplicate_work(function, *program.args, plugin=False)


@pytest.mark.parametrize(
    ("name", "counts"), [("autoregressive_flow", [3, 6]), ("gaussian_process", [11, 13])]
)
def test_tensorflow_probability(runs, name, counts):
    program = getattr(workloads, name)(None)
    graphs = compare_with_stock(as_function(program.as_written), program.args)
    assert list(map(count_heavy_ops, graphs)) == counts


@pytest.mark.parametrize("keras", ["keras", "tf_keras"])
@pytest.mark.parametrize("layer", ["GRU", "LSTM"])
def test_recurrent_layers_merge_only_on_the_same_input(runs, keras, layer):
    encode = getattr(importlib.import_module(keras).layers, layer)(4)
    x = tf.random.stateless_normal([2, 5, 3], (1, 2))
    encode(x)
    body = lambda x, y: [encode(x), encode(x), encode(y)]
    graphs = compare_with_stock(as_function(body), [x, -x])
    # tf_keras keeps each loop inside a call.
    assert [ops["LoopCond"] + ops["PartitionedCall"] for ops in map(count_ops, graphs)] == [2, 3]
