"""The plugin beside distribution, XLA, in-place ops and deliberate recomputation."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from processes import run_after_import, run_from_scratch
from tensorflow.python.grappler import tf_optimizer

import tf_plugin
from benchmarks.executed import count_ops
from benchmarks.models import normal
from tf_plugin.testing import optimized_graph

v1 = tf.compat.v1


def on_and_off(run):
    with_plugin = run()
    tf_plugin.disable()
    return with_plugin, run()


def merged(runs, op):
    return sum(merge.op == op for run in runs for merge in run.stats.merges)


def test_mirrored_strategy_merges_within_each_replica(runs):
    def train():
        strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
        with strategy.scope():
            w = tf.Variable([[2.0]], aggregation=tf.VariableAggregation.SUM)

        def replica_step(x):
            with tf.GradientTape() as tape:
                loss = x @ w
            metric = x @ w
            w.assign_sub(tape.gradient(loss, w))
            return metric + loss

        inputs = strategy.experimental_distribute_values_from_function(
            lambda replica: tf.constant([[replica.replica_id_in_sync_group + 1.0]])
        )
        step = tf.function(lambda: strategy.run(replica_step, [inputs]).values)
        return np.array([step(), step()]).ravel().tolist(), [v.numpy().item() for v in w.values]

    assert on_and_off(train) == (([4, 8, -2, -4], [-4, -4]),) * 2
    assert merged(runs, "MatMul") == 2


def test_xla_auto_clustering():
    run_after_import(
        """
        import numpy as np, tensorflow as tf, tf_plugin
        from benchmarks.executed import count_ops
        w = tf.Variable(tf.eye(4) * 2)
        def body(x):
            step = lambda i, h: (i + 1, tf.abs(h @ w) + h - 1)
            loop = lambda: tf.while_loop(lambda i, _: i < 3, step, [0, tf.abs(x @ w + 1) * 2])[1]
            return loop(), loop()
        stock = tf.function(body)(tf.ones([4, 4]))
        tf_plugin.enable()
        ours = tf.function(lambda x: body(x))
        ops = count_ops([tf_plugin.testing.optimized_graph(ours, tf.ones([4, 4]))])
        assert ops["_XlaRun"] > 0 and ops["LoopCond"] == 1, ops
        for _ in range(3):
            np.testing.assert_array_equal(ours(tf.ones([4, 4])), stock)
        """,
        TF_XLA_FLAGS="--tf_xla_auto_jit=2 --tf_xla_cpu_global_jit",
    )


def test_around_a_compiled_function(runs):
    def run():
        w = tf.Variable([[2.0]])
        compiled = tf.function(lambda x: x @ w + x @ w, jit_compile=True)
        bump = tf.function(lambda: w.assign_add([[1.0]]), jit_compile=True)

        @tf.function
        def outer(x):
            before = [compiled(x @ w), compiled(x @ w)]
            bump()
            return [*before, compiled(x @ w)]

        return np.ravel(outer(tf.ones([1, 1]))).tolist()

    assert on_and_off(run) == ([8, 8, 18],) * 2
    assert merged(runs, "StatefulPartitionedCall") == 1


def test_results_of_a_callee_stay_apart_when_its_caller_overwrites_them(runs):
    w = tf.Variable([2.0])
    both = tf.function(lambda x: (w * x, w * x), experimental_attributes={"_noinline": True})

    def overwrite(x):
        return [
            tf.raw_ops.InplaceAdd(x=y, i=[0], v=k * x)
            for y, k in zip(both(x), (1, 10), strict=True)
        ]

    assert np.ravel(tf.function(overwrite)(tf.ones([1]))).tolist() == [3, 12]


@pytest.mark.parametrize("recompute", [tf.recompute_grad, keras.remat])
def test_deliberate_recomputation_stays(runs, recompute):
    weights = [tf.Variable(normal(8, 8, seed=i)) for i in range(3)]

    def step(x):
        with tf.GradientTape() as tape:
            for w in weights:
                x = recompute(lambda x, w=w: tf.sin(tf.cos(x @ w) @ w))(x)
        return tape.gradient(x, weights)

    def activations():
        ops = count_ops([optimized_graph(step, normal(4, 8))])
        return ops["MatMul"], ops["Sin"], ops["Cos"]

    ours, stock = on_and_off(activations)
    assert ours == stock
    assert ours[0] > 6 * len(weights)  # Forward and backward alone take six products a block.


def test_recomputation_by_grapplers_memory_optimizer_stays():
    with tf.Graph().as_default() as graph:
        x, w = v1.placeholder(tf.float32, [4, 4]), tf.Variable(tf.ones([4, 4]))
        hidden = tf.nn.relu(x @ w, name="hidden")
        hidden.op._set_attr("_recompute_hint", v1.AttrValue(i=0))
        gradient = tf.gradients(tf.sin(hidden @ w), w)[0]
        graph.add_to_collection("train_op", gradient)
        meta_graph = v1.train.export_meta_graph()
    config = v1.ConfigProto()
    rewrites = config.graph_options.rewrite_options
    rewrites.optimizers.extend(["memory", "SubgraphDedup"])
    rewrites.memory_optimization = rewrites.MANUAL
    with tf_plugin.record() as runs:
        result = tf_optimizer.OptimizeGraph(tf_plugin.session_config(config), meta_graph)
    assert {"hidden", "Recomputed/hidden"} <= {node.name for node in result.node}
    assert ("Recomputed/hidden", "barriers") in [(r.name, r.reason) for r in runs[0].stats.refusals]


@pytest.mark.parametrize("onednn", ["0", "1"])
def test_a_session_merges_products_of_unknown_shape_with_or_without_onednn(onednn):
    run_from_scratch(
        """
        import tensorflow.compat.v1 as v1
        import tf_plugin
        from benchmarks.executed import count_ops

        tf_plugin.enable()
        with v1.Graph().as_default(), v1.Session() as session:
            w = v1.Variable([[3.0], [-1.0]])
            layer = lambda x: v1.boolean_mask(x, x[:, 0] > 0) @ [[2.0]]
            twins = [layer(layer(layer(w))) for _ in range(2)]
            session.run(w.initializer)
            options, metadata = v1.RunOptions(output_partition_graphs=True), v1.RunMetadata()
            assert session.run(twins[0] + twins[1], None, options, metadata).tolist() == [[48]]
        assert count_ops(metadata.partition_graphs)["MatMul"] == 3
        """,
        TF_ENABLE_ONEDNN_OPTS=onednn,
    )
