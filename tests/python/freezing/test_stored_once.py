"""What every rewrite does with equal tensors of a checkpoint, and with constants."""

import numpy as np
import pytest
import tensorflow as tf
from random_programs.check import control_flow
from saved_models.tools import X, fn, module, v1

import tf_plugin
from freezing.tools import normal, saved, saved_session, stored_tensors, variable

BIG = normal(4, 2000)


def test_equal_tensors_are_stored_once_and_train_apart(tmp_path):
    text = np.array([b"word"] * 2000)
    model = module(w=[tf.Variable(v) for v in (BIG, BIG, BIG.reshape(-1, 4), -BIG, text, text)])
    model.serve = fn(lambda x: x @ model.w[0] + x @ model.w[1])
    policy = tf.train.experimental.MaxShardSizePolicy(BIG.nbytes * 3 // 2)
    options = tf.saved_model.SaveOptions(experimental_sharding_callback=policy)
    for name, chosen in {"whole": None, "shards": options}.items():
        source, new = str(tmp_path / name), str(tmp_path / f"{name} out")
        tf.saved_model.save(model, source, model.serve, chosen)
        result = tf_plugin.optimize_saved_model(source, new, verify=chosen is None)
        np.testing.assert_equal(stored_tensors(new), stored_tensors(source))
        assert result.before.weight_bytes - result.after.weight_bytes >= BIG.nbytes
    assert len(list(tmp_path.glob("shards out/variables/*"))) > 2

    loaded = tf.saved_model.load(str(tmp_path / "whole out"))
    loaded.w[0].assign_add(tf.ones_like(BIG))
    tf.saved_model.save(loaded, str(tmp_path / "trained"))
    trained = tf.saved_model.load(str(tmp_path / "trained"))
    np.testing.assert_equal([each.numpy() for each in trained.w[:2]], [BIG + 1, BIG])

    twice = tf_plugin.optimize_saved_model(tmp_path / "whole out", tmp_path / "twice")
    assert twice.after.weight_bytes == twice.before.weight_bytes < 3 * BIG.nbytes
    plain = tf_plugin.optimize_saved_model(source, tmp_path / "plain", skip=["share_tensors"])
    assert plain.after.weight_bytes == plain.before.weight_bytes


def test_equal_checksums_prove_nothing(tmp_path):
    first = np.zeros(8192, "uint8")
    second = first.copy()
    second[:5] = [0xF1, 0x76, 0xEC, 0x05, 0x01]  # CRC-32C's own polynomial.
    held = [tf.Variable(each) for each in (first, second, first)]
    source = saved(tmp_path, lambda x: [tf.cast(x[0, 0], "uint8") + v for v in held], all=held)
    for freeze, counter in [(False, "shared_tensors"), (True, "tied_weights")]:
        new = tmp_path / counter
        result = tf_plugin.optimize_saved_model(source, new, freeze=freeze, verify=True)
        assert result.counts[counter] == 1


@pytest.mark.parametrize("copies", [1, 2])
@pytest.mark.parametrize("freeze", [False, True])
def test_a_damaged_shard_is_an_error_and_nothing_is_written(tmp_path, copies, freeze):
    w, unread = variable(4, 4), [tf.Variable(BIG) for _ in range(copies)]
    source = saved(tmp_path, lambda x: x @ w, all=[w, unread])
    [shard] = source.glob("variables/*.data-*")
    data = bytearray(shard.read_bytes())
    data[BIG.nbytes // 2] ^= 1
    shard.write_bytes(data)
    with pytest.raises(ValueError, match=r"variables in .* are damaged at 'held/all/1/0"):
        tf_plugin.optimize_saved_model(source, tmp_path / "out", freeze=freeze)
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def constants_apart(x):
    first = x @ tf.constant(BIG)
    with tf.control_dependencies([tf.debugging.assert_less(x, 99.0, "big")]):
        second = tf.sin(x) @ tf.constant(BIG)
    _, looped = tf.while_loop(
        lambda i, _: i < 2, lambda i, y: (i + 1, y + x @ tf.constant(BIG)), (0, first)
    )
    return (looped + second) @ tf.constant(BIG.T.copy())


@pytest.mark.parametrize("kind", ["tf2", "tf1"])
def test_constants_are_stored_once_whatever_they_wait_for_and_transposed(tmp_path, kind):
    with control_flow(lowered=kind == "tf1"):
        source = (saved if kind == "tf2" else saved_session)(tmp_path, constants_apart)
    # A TF1 export's collections name each node of a loop.
    result = tf_plugin.optimize_saved_model(
        source, tmp_path / "out", signatures_only=kind == "tf1", verify=True
    )
    assert result.after.bytes < 2 * BIG.nbytes
    with pytest.raises(tf.errors.InvalidArgumentError, match="big"):
        tf.saved_model.load(result.destination).signatures["serving_default"](x=X + 200)


def test_a_graph_def_loses_unreached_constants_but_no_initializer(tmp_path):
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.string, [None], "x")
        table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [7]), 0)
        tf.identity(table.lookup(x), "y")
        v1.tables_initializer()
        tf.reduce_sum(tf.constant(BIG), name="loss")
    tf.io.write_graph(graph, str(tmp_path), "graph.pb", as_text=False)
    for outputs in (["y"], ["y", "loss"]):
        new = tmp_path / f"{len(outputs)}.pb"
        result = tf_plugin.optimize_saved_model(tmp_path / "graph.pb", new, outputs=outputs)
        assert (result.after.bytes > BIG.nbytes) == ("loss" in outputs)
        with v1.Session(graph=tf.Graph()) as session:
            tf.import_graph_def(v1.GraphDef.FromString(new.read_bytes()), name="")
            session.run("init_all_tables")
            assert list(session.run("y:0", {"x:0": ["a"]})) == [7]
