"""Work on weights that is stored, and scales that are folded into kernels."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from processes import run_after_import
from saved_models.tools import X

import tf_plugin
from freezing.tools import frozen, normal, saved, stored_tensors, variable

IMAGE = tf.TensorSpec([None, 5, 5, 3], name="x")
PIXELS = {"x": normal(2, 5, 5, 3)}


def in_loop(layer, x):
    return tf.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, tf.tanh(layer(y))), (0, x))[1]


@pytest.mark.parametrize(
    "place",
    [
        lambda layer, x: layer(x),
        lambda layer, x: tf.function(layer)(x),
        lambda layer, x: tf.function(layer, jit_compile=True)(x),
        lambda layer, x: tf.cond(x[0, 0] < 99, lambda: layer(x), lambda: x),
        in_loop,
        lambda layer, x: in_loop(lambda y: in_loop(layer, y), x),
    ],
    ids=["plain", "call", "xla", "branch", "loop", "nested"],
)
def test_an_adapter_is_merged_into_its_kernel(tmp_path, place):
    w, a, b = variable(4, 4), variable(4, 2, seed=1), variable(2, 4, seed=2)
    source = saved(tmp_path, lambda x: place(lambda y: y @ (w + a @ b), x), all=[w, a, b])
    result = frozen(source, cache_mb=0)
    assert result.shapes() == [(4, 4)] and result.ops["MatMul"] == 1


def test_the_budget_goes_where_it_saves_most(tmp_path):
    cheap, costly = (tf.Variable(np.full((500, 500), i, "int8")) for i in (1, 2))

    def body(x):
        first, second = tf.cast(cheap, "float32"), tf.cast(costly, "float32") / 500
        return x @ first + x @ (second @ second)

    for cache_mb, casts in [(0, 2), (1, 1), (None, 0)]:
        spec = tf.TensorSpec([1, 500], name="x")
        source = saved(tmp_path, body, spec, name=str(cache_mb), all=[cheap, costly])
        result = frozen(source, {"x": normal(1, 500) ** 2}, cache_mb=cache_mb)
        growth = result.result.after.weight_bytes - result.result.before.weight_bytes
        assert (
            result.ops["Cast"] == casts and growth <= (64 if cache_mb is None else cache_mb) * 1e6
        )
        assert result.ops["MatMul"] == (3 if cache_mb == 0 else 2)
        assert result.reasons("precompute") == ({"over_budget"} if casts else set())


@pytest.mark.parametrize(
    ("form", "copies"),
    [
        (lambda w: tf.stack([w]), 1),
        (lambda w: w[None], 1),
        (lambda w: w[1:], 1),
        (lambda w: tf.concat([w, w], 0), 2),
        (lambda w: tf.gather(tf.identity(w), tf.range(39, -1, -1)), 2),
    ],
)
def test_a_view_of_a_tied_table_is_not_stored_again(tmp_path, form, copies):
    table = variable(40, 16)

    def body(ids):
        return tf.matmul(tf.gather(table, ids), form(table), transpose_b=True)

    source = saved(tmp_path, body, tf.TensorSpec([2], tf.int32, "ids"), table=table)
    result = frozen(source, {"ids": np.int32([3, 5])})
    assert len(result.shapes()) == copies


def test_a_tower_on_constant_ids_is_stored_in_place_of_its_table(tmp_path):
    table, kernel = variable(500, 8), variable(8, 4)
    body = lambda x: tf.matmul(x, tf.gather(table, tf.range(500)) @ kernel, transpose_b=True)
    result = frozen(saved(tmp_path, body, all=[table, kernel]), cache_mb=0)
    assert result.shapes() == [(500, 4)]


def test_a_lookup_that_is_bare_written_or_in_batches_stays(tmp_path):
    bare, written, batched, taken = (variable(6, 4, seed=i) for i in range(4))

    def body(x):
        written.assign_add(tf.ones([6, 4]))
        in_batches = tf.raw_ops.ResourceGather(
            resource=batched.handle, indices=[[1]] * 6, dtype=tf.float32, batch_dims=1
        )
        rows = [tf.gather(bare, [0] * 9), tf.sin(tf.gather(written, [1])), tf.sin(in_batches)]
        return [x[0] * each for each in (*rows, tf.cos(tf.gather(taken, [2])))]

    result = frozen(saved(tmp_path, body, all=[bare, written, batched, taken]), calls=2)
    assert result.shapes() == [(1, 4), *[(6, 4)] * 3] and not result.ops["Cos"]


@pytest.mark.parametrize("width", [4, 0])
def test_a_constant_id_past_the_table_still_fails(tmp_path, width):
    table = variable(6, width)
    source = saved(tmp_path, lambda x: x * tf.reduce_sum(tf.gather(table, [6])), table=table)
    result = tf_plugin.optimize_saved_model(source, tmp_path / "frozen", freeze=True)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"6 is not in \[0, 6\)"):
        tf.saved_model.load(result.destination).signatures["serving_default"](x=X)


def test_costly_work_on_weights_is_named_beside_a_folded_scale(tmp_path):
    w, small, scale = variable(1000, 1000), variable(1000, 4), variable(4)
    body = lambda x: x @ tf.sin(tf.cos(w)) @ small * scale
    source = saved(tmp_path, body, tf.TensorSpec([1, 1000], name="x"), all=[w, small, scale])
    result = tf_plugin.optimize_saved_model(source, tmp_path / "frozen", freeze=True)
    assert result.removes == ("weights", "scales")


def test_packed_weights_are_unpacked_past_a_guard(tmp_path):
    packed = tf.Variable(np.arange(8, dtype="int8").reshape(4, 2))

    def body(x):
        halves = tf.stack(
            [tf.bitwise.bitwise_and(packed, 3), tf.bitwise.right_shift(packed, 2)], -1
        )
        return x @ tf.cast(tf.reshape(halves, [4, 4]), "float32")

    assert frozen(saved(tmp_path, body, packed=packed)).shapes() == [(4, 4)]


def test_what_is_random_failing_excluded_or_a_broadcast_stays(tmp_path):
    w = variable(4, 4)

    def body(x):
        drawn = tf.floor(tf.random.uniform([4, 4]) + tf.floor(w))
        singular = tf.cond(x[0, 0] > 99, lambda: tf.linalg.inv(w * 0), lambda: tf.eye(4))
        wide = tf.broadcast_to(tf.sin(w), [1000, 4, 4])
        return x @ (drawn + singular + tf.cos(w, name="mine")) + tf.reduce_max(x @ wide, 0)

    result = frozen(saved(tmp_path, body, w=w), exclude=["mine"])
    kept = ("RandomUniform", "MatrixInverse", "BroadcastTo", "Cos")
    assert [result.ops[op] for op in kept] == [1] * 4 and result.ops["Sin"] == 0
    assert result.reasons("precompute") == {"fails"}


def test_a_stored_value_waits_for_the_check_before_it(tmp_path):
    w = variable(4, 4)

    def body(x):
        with tf.control_dependencies([tf.debugging.assert_less(x, 99.0, "big")]):
            return tf.sin(w)

    result = frozen(saved(tmp_path, body, w=w))
    assert result.ops["Sin"] == 0
    with pytest.raises(tf.errors.InvalidArgumentError, match="big"):
        tf.saved_model.load(result.path).signatures["serving_default"](x=X + 200)


def moments(channels):
    return [tf.Variable(normal(channels, seed=i) ** 2 + 0.1) for i in range(4)]


def convolved(x, kernel):
    return tf.nn.conv2d(x, kernel, 1, "SAME")


def fused_norm(y, p, training=False):
    return tf.compat.v1.nn.fused_batch_norm(y, *p, is_training=training)[0]


# Each gets the image, a kernel [2, 2, 3, 3], and four vectors of 3 and of 9 elements.
FOLDED = {
    "fused": lambda x, k, p, _: fused_norm(tf.nn.bias_add(convolved(x, k), p[0]), p),
    "unfused": lambda x, k, p, _: tf.nn.batch_normalization(convolved(x, k), *p, 1e-3),
    "depthwise": lambda x, k, _, q: fused_norm(tf.nn.depthwise_conv2d(x, k, [1] * 4, "SAME"), q),
    "conv1d": lambda x, k, p, _: (tf.nn.conv1d(x[:, 0], k[0], 1, "SAME") - p[0]) / p[1],
    "transposed": lambda x, k, p, _: p[0] * tf.matmul(x[:, 0, 0], k[0, 0], transpose_b=True),
    "batched": lambda x, k, p, _: (x @ k[0, 0] + p[0]) * 0.25,
    "einsum": lambda x, k, p, _: tf.einsum("abcd,de->abce", x, k[0, 0]) * p[0],
    "before": lambda x, k, *_: convolved(x / 255, k),
    "between": lambda x, k, *_: convolved(convolved(x, k) * 3, tf.sin(k)),
}
LEFT = {
    "training": lambda x, k, p, _: fused_norm(convolved(x, k), p, training=True),
    "read twice": lambda x, k, p, _: (y := convolved(x, k)) * p[0] + y,
    "kernel twice": lambda x, k, p, _: convolved(x, k) * p[0] + convolved(tf.sin(x), k),
    "by row": lambda x, k, *_: convolved(x[:, :3, :3], k) * tf.constant([[1.0], [2], [3]]),
    "divides": lambda x, k, p, _: p[0] / convolved(x, k),
    "by input": lambda x, k, *_: convolved(x, k) * x[0, 0, 0],
    "after relu": lambda x, k, p, _: tf.nn.relu(convolved(x, k)) * -p[0],
    "infinite": lambda x, k, p, _: convolved(x, k) / (p[0] * 0),
    "widens": lambda x, k, p, _: convolved(x, k[..., :1]) * p[0],
    "einsum": lambda x, k, p, _: tf.einsum("abcd,de->abec", x[:, :, :3], k[0, 0]) * p[0],
}


@pytest.mark.parametrize("cases", [FOLDED, LEFT], ids=["folded", "left"])
def test_scales_beside_a_kernel(tmp_path, cases):
    held = {
        name: [variable(2, 2, 3, 3, seed=i), moments(3), moments(9)] for i, name in enumerate(cases)
    }

    def body(x):
        return {name: case(x, *held[name]) for name, case in cases.items()}

    result = frozen(saved(tmp_path, body, IMAGE, all=held), PIXELS)
    assert result.counts["folded_scales"] == (len(FOLDED) if cases is FOLDED else 0)
    assert result.reasons("fold_scales") == (
        set() if cases is FOLDED else {"fails", "shared_kernel", "scale_stays"}
    )


def test_a_keras_model_serves_in_tfsm_layer_and_tflite(tmp_path):
    nn = keras.layers
    layers = [nn.Conv2D(4, 2), nn.BatchNormalization(), nn.ReLU(), nn.Reshape([16, 4])]
    model = keras.Sequential(
        [keras.Input([5, 5, 3], 2, name="x"), *layers, nn.LSTM(3), nn.Dense(2)]
    )
    model.layers[-1].enable_lora(1)
    model.set_weights([normal(*w.shape, seed=i) ** 2 / 4 for i, w in enumerate(model.weights)])
    model.export(tmp_path / "model", input_signature=[tf.TensorSpec([2, 5, 5, 3], name="x")])
    result = frozen(tmp_path / "model", PIXELS, verify=True, strict=True)
    assert result.counts["folded_scales"] and not {"Conv2D", "Relu"} & set(result.executed)

    want = model(PIXELS["x"])
    got = nn.TFSMLayer(result.path)(PIXELS["x"])
    np.testing.assert_allclose(got, want, rtol=1e-4)
    converted = tf.lite.TFLiteConverter.from_saved_model(result.path).convert()
    runner = tf.lite.Interpreter(model_content=converted).get_signature_runner("serving_default")
    np.testing.assert_allclose(runner(**PIXELS)["output_0"], want, rtol=1e-4)


def test_convolutions_of_every_kind_fold_and_still_run_compile_and_convert(tmp_path):
    def transposed(x, k):
        return tf.nn.conv2d_transpose(x, k, [2, 10, 10, 4], 2)

    def in_space(x, k):
        wide = tf.nn.conv2d(tf.space_to_batch(x, [2, 2], [[1, 2]] * 2), k, 1, "VALID")
        return tf.batch_to_space(wide, [2, 2], [[0, 1]] * 2)

    cases = {
        "grouped": ([2, 2, 2, 4], convolved),
        "grouped 1-D": ([2, 2, 4], lambda x, k: tf.nn.conv1d(x[:, 0], k, 1, "SAME")),
        "dilated": ([2, 2, 4, 4], lambda x, k: tf.nn.conv2d(x, k, 1, "SAME", dilations=2)),
        "in space": ([2, 2, 4, 4], in_space),
        "transposed": ([2, 2, 4, 4], transposed),
        "3-D": ([1, 2, 2, 4, 4], lambda x, k: tf.nn.conv3d(x[:, None], k, [1] * 5, "SAME")),
        "tensordot": ([4, 4], lambda x, k: tf.tensordot(x, k, 1)),
        "batched": ([4, 4], lambda x, k: x @ k),
    }
    kernels = {name: variable(*cases[name][0], seed=i) for i, name in enumerate(cases)}
    p = moments(4)

    def normed(y):
        wide = [tf.reshape(each, [1] * (y.shape.rank - 1) + [4]) for each in p]
        return tf.nn.relu(tf.nn.batch_normalization(y, *wide, 1e-3))

    def body(x):
        return [normed(layer(x, kernels[name])) for name, (_, layer) in cases.items()]

    inputs = {"x": normal(2, 5, 5, 4)}
    source = saved(tmp_path, body, tf.TensorSpec([2, 5, 5, 4], name="x"), all=[kernels, p])
    result = frozen(source, inputs)
    assert result.counts["folded_scales"] == len(cases) and not result.ops["Mul"]

    loaded = tf.saved_model.load(result.path)
    compiled = tf.function(loaded.signatures["serving_default"], jit_compile=True, autograph=False)
    converted = tf.lite.TFLiteConverter.from_saved_model(result.path).convert()
    runner = tf.lite.Interpreter(model_content=converted).get_signature_runner()
    want = tf.saved_model.load(str(source)).signatures["serving_default"](**inputs)
    x = tf.constant(inputs["x"])
    mapped = tf.vectorized_map(lambda x: loaded.signatures["serving_default"](x=x), x[None])
    for got in (compiled(x=x), runner(**inputs), {key: y[0] for key, y in mapped.items()}):
        for key in want:
            np.testing.assert_allclose(got[key], want[key], rtol=1e-3, atol=1e-4)


def test_no_fold_brings_a_grouped_convolution_and_a_bias_together(tmp_path):
    kernels, p = [variable(2, 2, 1, 3, seed=i) for i in range(2)], moments(3)

    def body(x):
        varying = tf.nn.bias_add(convolved(x, kernels[0]) * p[0], x[0, 0, 0])
        any_depth = tf.compat.v1.placeholder_with_default(x, [None] * 4)
        return varying, convolved(any_depth, kernels[1]) * p[0] + p[1]

    result = frozen(saved(tmp_path, body, IMAGE, all=[kernels, p]), PIXELS)
    assert result.counts["folded_scales"] == 1 and result.reasons("fold_scales") == {"scale_stays"}


def test_a_scale_that_stays_leaves_a_remark(tmp_path):
    kernels, p = [variable(2, 2, 5, 5), tf.Variable(tf.ones([3, 3], tf.half))], moments(5)

    def body(x):
        first = tf.nn.conv2d(x, kernels[0], 1, "SAME", "NCHW") * p[0][:, None, None]
        compiled = tf.function(
            lambda: tf.transpose(x, [0, 3, 1, 2]) @ kernels[0][0, 0], jit_compile=True
        )
        return first, (tf.cast(x, tf.half) @ kernels[1]) * 3, compiled() * p[1]

    source = saved(tmp_path, body, IMAGE, all=[kernels, p])
    result = tf_plugin.optimize_saved_model(source, tmp_path / "frozen", freeze=True)
    left = [each.op for each in result.remarks if each.reason == "scale_stays"]
    assert sorted(left) == ["BatchMatMulV2", "Conv2D", "StatefulPartitionedCall"]


def test_tiny_weights_are_flushed_as_in_serving(tmp_path):
    logits, w = tf.Variable([-95.0, 0] * 2), tf.Variable([1e-20, 1] * 2)

    def body(x):
        is_open = tf.cast(tf.nn.softmax(logits) > 0, tf.float32)
        return x * is_open, x * tf.math.divide_no_nan(w, tf.sqrt(w * w))

    result = frozen(saved(tmp_path, body, all=[logits, w]))
    assert not result.ops["Softmax"] and not result.ops["Sqrt"]


def test_only_what_every_device_can_hold_becomes_a_variable(tmp_path):
    w, u = variable(8, 8), variable(8, 8, seed=1)

    def body(x):
        rows = tf.cast(x[0] > 0, tf.int32)
        coarse = tf.quantization.quantize(tf.sin(w), -1.0, 1.0, tf.qint16)[0]
        fine = tf.quantization.dequantize(tf.gather(coarse, rows), -1.0, 1.0)
        return fine, tf.gather(tf.argsort(u), rows)

    result = frozen(saved(tmp_path, body, all=[w, u]))
    assert sorted(each.dtype.name for each in stored_tensors(result.path).values()) == [
        "float32",
        "int64",
    ]
    assert not result.ops["Sin"] and not result.ops["TopKV2"]
    assert result.reasons("precompute") == {"no_variable"}


def test_a_chain_whose_steps_are_all_used_is_stored_up_to_the_step_that_fails(tmp_path):
    a = variable(4, 4)

    def body(x):
        power, total = tf.sin(a), x
        for _ in range(10):
            power = tf.tanh(power @ a)
            total += x @ power
        return tf.cond(x[0, 0] > 99, lambda: x @ tf.cos(tf.linalg.inv(power * 0)), lambda: total)

    result = frozen(saved(tmp_path, body, a=a))
    assert [result.ops[op] for op in ("Tanh", "MatrixInverse", "Cos")] == [0, 1, 1]


@pytest.mark.slow
def test_freezing_sizes_no_thread_pool_of_the_process(tmp_path):
    w = variable(4, 4)
    source = str(saved(tmp_path, lambda x: x @ (w @ w), w=w))
    run_after_import(f"""
        import os, tensorflow as tf, tf_plugin
        result = tf_plugin.optimize_saved_model({source!r}, {source!r} + "2", freeze=True)
        assert result.counts["precomputed_values"]
        before = len(os.listdir("/proc/self/task"))
        config = tf.compat.v1.ConfigProto(
            inter_op_parallelism_threads=3, intra_op_parallelism_threads=5
        )
        with tf.compat.v1.Session(graph=tf.Graph(), config=config):
            assert len(os.listdir("/proc/self/task")) >= before + 3 + 5
    """)
