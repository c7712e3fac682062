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
    """The benchmark runs them at full size."""
    for name in ("transformer", "bilstm"):
        build = getattr(workloads, name)
        monkeypatch.setattr(workloads, name, functools.partial(with_one_layer, build))
    narrow = functools.partial(workloads.wide_and_deep, features=6, batch=8)
    monkeypatch.setattr(workloads, "wide_and_deep", narrow)


def with_one_layer(build, keras, **options):
    return build(keras, **options | {"layers": 1})


def few_convolutions(input_shape, keras, **_):
    nn = keras.layers
    blocks = [
        layer
        for _ in range(2)
        for layer in (nn.Conv2D(4, 3, 2), nn.BatchNormalization(), nn.ReLU(), nn.DepthwiseConv2D(3))
    ]
    return keras.Sequential([keras.Input(input_shape), *blocks, nn.GlobalAveragePooling2D()])


def as_function(body):
    return tf.function(lambda *xs: body(*xs), autograph=False)


def compare_with_stock(function, args):
    """The graphs executed with the plugin and without it."""
    assert_same_results(function, *args)
    return [[optimized_graph(function, *args, plugin=plugin)] for plugin in (True, False)]


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.mark.parametrize(
    ("name", "keras"),
    [
        ("encoder_twice", "keras"),
        ("loaded_twice", "tf_keras"),
        ("train_step", "keras"),
        ("wide_and_deep", "keras"),
        ("wide_and_deep", "tf_keras"),
        ("lstm_twice", "keras"),
        ("while_twice", "keras"),
        ("lstm_train_step", "keras"),
        slow("encoder_twice", "tf_keras"),
        slow("loaded_twice", "keras"),
        slow("train_step", "tf_keras"),
        slow("lstm_twice", "tf_keras"),
        slow("shared_backbone", "keras"),
        slow("shared_backbone", "tf_keras"),
    ],
)
def test_as_few_heavy_ops_as_by_hand(runs, name, keras):
    assert_as_by_hand(getattr(workloads, name)(importlib.import_module(keras)))


def test_a_small_shared_backbone(runs, monkeypatch):
    keras = importlib.import_module("keras")
    small = functools.partial(few_convolutions, keras=keras)
    monkeypatch.setattr(keras.applications, "MobileNetV2", small)
    assert_as_by_hand(workloads.shared_backbone(keras))


def assert_as_by_hand(program):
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
@pytest.mark.parametrize("layer", [slow("GRU"), "LSTM"])
def test_recurrent_layers_merge_only_on_the_same_input(runs, keras, layer):
    encode = getattr(importlib.import_module(keras).layers, layer)(4)
    x = tf.random.stateless_normal([2, 5, 3], (1, 2))
    encode(x)
    body = lambda x, y: [encode(x), encode(x), encode(y)]
    graphs = compare_with_stock(as_function(body), [x, -x])
    # tf_keras keeps each loop inside a call.
    assert [ops["LoopCond"] + ops["PartitionedCall"] for ops in map(count_ops, graphs)] == [2, 3]
