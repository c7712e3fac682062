"""Programs with duplicate work, each beside the form that a careful author would write."""

import tempfile
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from benchmarks.models import bilstm, normal, resnet, tokens, transformer


class Program(NamedTuple):
    as_written: Callable[..., Any]
    by_hand: Callable[..., Any] | None
    args: Sequence[Any]


def _two_heads(encode: Callable[[Any], Any], x: Any) -> Program:
    weights = [tf.Variable(normal(encode(x).shape[-1], 4, seed=i)) for i in range(2)]

    def by_hand(x: Any) -> Any:
        encoded = encode(x)
        return [encoded @ w for w in weights]

    return Program(lambda x: [encode(x) @ w for w in weights], by_hand, [x])


def encoder_twice(keras: Any) -> Program:
    return _two_heads(transformer(keras, layers=4), tokens(8))


def loaded_twice(keras: Any) -> Program:
    with tempfile.TemporaryDirectory() as path:
        transformer(keras, layers=4).export(path)
        loaded = tf.saved_model.load(path)
    return _two_heads(lambda x: loaded.serve(x), tokens(8))


def lstm_twice(keras: Any) -> Program:
    return _two_heads(bilstm(keras, layers=2), normal(16, 50, 128))


def while_twice(_: Any) -> Program:
    w = normal(256, 256) / 16

    def encode(x: Any) -> Any:
        return tf.while_loop(lambda i, _: i < 50, lambda i, h: (i + 1, tf.tanh(h @ w)), (0, x))[1]

    return _two_heads(encode, normal(32, 256))


def shared_backbone(keras: Any) -> Program:
    shape = (128, 128, 3)
    backbone = keras.applications.MobileNetV2(
        weights=None, input_shape=shape, include_top=False, pooling="avg"
    )
    tops = [keras.layers.Dense(10) for _ in range(3)]
    models = [keras.Sequential([keras.Input(shape), backbone, top]) for top in tops]

    def by_hand(x: Any) -> Any:
        features = backbone(x)
        return [top(features) for top in tops]

    return Program(lambda x: [model(x) for model in models], by_hand, [normal(4, *shape)])


def wide_and_deep(keras: Any, features: int = 60, batch: int = 256) -> Program:
    nn = keras.layers
    vocabulary = [f"v{j}" for j in range(999)]
    encoders = [
        nn.StringLookup(vocabulary=vocabulary) if i % 2 else nn.Hashing(1000)
        for i in range(features)
    ]
    wide, deep = ([tf.Variable(normal(1000, d, seed=i)) for i in range(features)] for d in (1, 16))
    mlp = keras.Sequential([keras.Input((16 * features,)), nn.Dense(128, "relu"), nn.Dense(1)])

    def ids(columns: Any) -> Any:
        return [encode(tf.strings.lower(x)) for encode, x in zip(encoders, columns, strict=True)]

    def towers(wide_ids: Any, deep_ids: Any) -> Any:
        linear = tf.add_n(list(map(tf.gather, wide, wide_ids)))
        return [linear + mlp(tf.concat(list(map(tf.gather, deep, deep_ids)), 1))]

    columns = [
        tf.constant([f"V{(i + 7 * j) % 999}" for j in range(batch)]) for i in range(features)
    ]
    return Program(
        lambda *xs: towers(ids(xs), ids(xs)), lambda *xs: towers(*[ids(xs)] * 2), columns
    )


def training(keras: Any, model: Any, x: Any) -> Program:
    """A step that repeats the forward pass for a metric."""
    optimizer = keras.optimizers.SGD(0.0)  # The weights stay put, so outputs can be compared.
    optimizer.build(model.trainable_variables)

    def step(x: Any, repeat: bool) -> Any:
        with tf.GradientTape() as tape:
            y = model(x, training=True)
            loss = tf.reduce_mean(y**2)
        metric = tf.reduce_max(model(x, training=True) if repeat else y)
        gradients = tape.gradient(loss, model.trainable_variables)
        optimizer.apply_gradients(zip(gradients, model.trainable_variables, strict=True))
        return [loss, metric]

    return Program(lambda x: step(x, True), lambda x: step(x, False), [x])


def train_step(keras: Any) -> Program:
    return training(keras, transformer(keras, layers=4, dropout=0.0), tokens(8))


def lstm_train_step(keras: Any) -> Program:
    """The taped loop carries more variables than its twin."""
    model = keras.Sequential([keras.Input((50, 128)), keras.layers.LSTM(128)])
    return training(keras, model, normal(16, 50, 128))


def autoregressive_flow(_: Any) -> Program:
    import tensorflow_probability as tfp

    network = tfp.bijectors.AutoregressiveNetwork(params=2, hidden_units=[512, 512])
    flow = tfp.distributions.TransformedDistribution(
        tfp.distributions.Sample(tfp.distributions.Normal(0.0, 1.0), [64]),
        tfp.bijectors.MaskedAutoregressiveFlow(network),
    )
    flow.log_prob(normal(256, 64))  # Builds the network.
    return Program(lambda x: [flow.log_prob(x)], None, [normal(256, 64)])


def gaussian_process(_: Any) -> Program:
    import tensorflow_probability as tfp

    amplitude, length_scale, noise = (
        tfp.util.TransformedVariable(1.0, tfp.bijectors.Softplus(), dtype=tf.float64)
        for _ in range(3)
    )
    kernel = tfp.math.psd_kernels.ExponentiatedQuadratic(amplitude, length_scale)
    points, observed, queries = (
        tf.cast(normal(*shape, seed=seed), tf.float64)
        for seed, shape in enumerate([(500, 1), (500,), (100, 1)])
    )

    def sample(queries: Any) -> Any:
        model = tfp.distributions.GaussianProcessRegressionModel(
            kernel=kernel,
            index_points=queries,
            observation_index_points=points,
            observations=observed,
            observation_noise_variance=noise,
        )
        return [model.sample(10, seed=(1, 2))]

    return Program(sample, None, [queries])


def plain_resnet(keras: Any) -> Program:
    """Nothing to gain."""
    model = resnet(keras)
    return Program(lambda x: [model(x)], None, [normal(1, 224, 224, 3)])


def plain_transformer(keras: Any) -> Program:
    """Nothing to gain."""
    model = transformer(keras)
    return Program(lambda x: [model(x)], None, [tokens(8)])


Workload = Callable[[Any], Program]

KERAS_WORKLOADS: list[Workload] = [
    encoder_twice,
    loaded_twice,
    shared_backbone,
    train_step,
    wide_and_deep,
    lstm_twice,
    lstm_train_step,
    plain_resnet,
    plain_transformer,
]
OTHER_WORKLOADS: list[Workload] = [while_twice, autoregressive_flow, gaussian_process]
