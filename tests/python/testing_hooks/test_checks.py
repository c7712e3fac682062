import keras
import pytest
import tensorflow as tf
from tensorflow.python.eager import context

import tf_plugin
from benchmarks.executed import count_ops
from tf_plugin.testing import (
    assert_graphs_equal,
    assert_no_duplicate_work,
    assert_results_equal,
    assert_same_results,
    find_node_by_name,
    optimized_graph,
)

X = tf.constant([[2.0]])
CHECKS = [optimized_graph, assert_same_results, assert_no_duplicate_work]
set_options = tf.config.optimizer.set_experimental_options


class Twice(tf.Module):
    def __init__(self):
        self.w = tf.Variable([[3.0]], name="w")

    def body(self, x):
        return tf.matmul(x, self.w, name="first") + tf.matmul(x, self.w, name="second")

    @tf.function(input_signature=[tf.TensorSpec([None, 1])])
    def method(self, x):
        return self.body(x)


def products(fn, **keywords):
    return count_ops([optimized_graph(fn, X, **keywords)])["MatMul"]


def opaque(fn):
    return tf.function(fn, experimental_attributes={"_noinline": True})


def already_run(module, _):
    function = tf.function(module.body)
    function(X)
    return function


def run_with_plugins_off(module, _):
    set_options({"use_plugin_optimizers": False})
    function = tf.function(lambda x: module.method(x))
    function(X)
    return function


def loaded(module, path):
    tf.saved_model.save(module, path, module.method)
    module.loaded = tf.saved_model.load(path)
    return module.loaded


def keras_model(*_):
    x, dense = keras.Input([1]), keras.layers.Dense(1, use_bias=False)
    return keras.Model(x, dense(x) + dense(x))


@pytest.mark.parametrize(
    "make",
    [
        lambda module, _: module.body,
        lambda module, _: module.method,
        lambda module, _: module.method.get_concrete_function(),
        lambda module, path: loaded(module, path).method,
        lambda module, path: loaded(module, path).signatures["serving_default"],
        already_run,
        run_with_plugins_off,
        keras_model,
    ],
)
def test_on_and_off_differ_for_every_kind_of_function(runs, tmp_path, make):
    module = Twice()
    fn = make(module, tmp_path)
    assert [products(fn, plugin=plugin) for plugin in (False, True, False, True)] == [2, 1, 2, 1]
    with tf_plugin.record() as recorded:
        assert_same_results(fn, X, rtol=0, atol=0)
    assert [merge.op for run in recorded for merge in run.stats.merges].count("MatMul") == 1
    assert_no_duplicate_work(fn, X, plugin=True)
    with pytest.raises(AssertionError, match=r"plugin off:\n.* repeats .*1 MatMul"):
        assert_no_duplicate_work(fn, X, plugin=False)


def test_by_default_the_plugin_is_as_the_process_has_it(runs):
    fn = Twice().body
    assert products(fn) == 1
    set_options({"use_plugin_optimizers": False})
    assert products(fn) == 2
    set_options({"use_plugin_optimizers": True})
    tf_plugin.disable()
    assert products(fn) == 2


def test_nodes_keep_their_names_and_options_in_force_count(runs):
    fn = Twice().body
    assert find_node_by_name(optimized_graph(fn, X), "first").op == "MatMul"
    tf_plugin.enable(exclude=["second*"])
    with pytest.raises(AssertionError, match="plugin on:\n  second repeats first"):
        assert_no_duplicate_work(fn, X)


def test_the_graph_is_fns_own_when_eager_ops_run_inside_it():
    def fn(x):
        return tf.py_function(tf.math.acosh, [x @ x], tf.float32)

    ops = count_ops([optimized_graph(fn, X)])
    assert (ops["MatMul"], ops["_Arg"], ops["Acosh"]) == (1, 1, 0)


def test_the_library_holds_the_optimized_bodies(monkeypatch):
    from tensorflow.python.ops import control_flow_util_v2

    monkeypatch.setattr(control_flow_util_v2, "_DISABLE_LOWER_USING_SWITCH_MERGE", True)
    module = Twice()

    def fn(x):
        return tf.while_loop(lambda h: h[0, 0] < 99, lambda h: [module.body(h)], [x])

    def in_library(plugin):
        functions = optimized_graph(fn, X, plugin=plugin).library.function
        return sum(node.op == "MatMul" for each in functions for node in each.node_def)

    assert (in_library(False), in_library(True)) == (2, 1)


def one_twin_fused(module, x):
    return tf.nn.relu(tf.nn.bias_add(x @ module.w, [1.0])), x @ module.w


def in_a_call(module, x):
    return opaque(module.body)(x)


def fused_in_a_call(module, x):
    return opaque(lambda x: one_twin_fused(module, x))(x)


def in_a_dataset(module, x):
    return tf.data.Dataset.from_tensors(x).map(module.body).get_single_element()


def in_a_loop(module, x):
    return tf.while_loop(lambda h: h[0, 0] < 99, lambda h: [module.body(h)], [x])


def in_a_branch(module, x):
    return tf.cond(x[0, 0] > 0, lambda: module.body(x), lambda: x)


@pytest.mark.parametrize(
    "body", [one_twin_fused, in_a_call, fused_in_a_call, in_a_dataset, in_a_loop, in_a_branch]
)
def test_duplicate_work_is_found_wherever_it_runs(body):
    module = Twice()
    fn = tf.function(lambda x: body(module, x), autograph=False)
    with pytest.raises(AssertionError, match="1 MatMul"):
        assert_no_duplicate_work(fn, X, plugin=False)
    assert_no_duplicate_work(fn, X, plugin=True)


def test_what_tensorflow_merges_or_must_run_twice_is_no_duplicate_work():
    w = tf.Variable([[3.0]])

    def fn(x):
        before = x @ w
        w.assign_add(x)
        return before, x @ w, x @ x, x @ x, tf.random.normal([2]), tf.random.normal([2])

    assert_no_duplicate_work(fn, X, plugin=False)


def test_a_graph_that_cannot_be_analysed_does_not_pass():
    module = Twice()
    w = tf.Variable(X)
    in_place = lambda x: tf.raw_ops.InplaceAdd(x=x @ w, i=[0], v=(x @ w)[:1])
    with pytest.raises(AssertionError, match="cannot be checked: an in-place op"):
        assert_no_duplicate_work(in_place, X, plugin=True)
    with pytest.raises(ValueError, match="jit_compile=True"):
        assert_no_duplicate_work(tf.function(module.body, jit_compile=True), X)


def test_assert_graphs_equal_names_the_nodes():
    one, other = Twice(), Twice()
    on = optimized_graph(one.body, X, plugin=True)
    assert_graphs_equal(on, optimized_graph(other.body, X, plugin=True))
    with pytest.raises(AssertionError, match=r"the graphs differ: .*'"):
        assert_graphs_equal(on, optimized_graph(other.body, X, plugin=False))


@pytest.fixture
def miscompiled():
    """A tensor that is 1 with the plugin off and 2 with it on, as a wrong merge would give."""
    with tf_plugin.record() as recorded:
        seen = 0

        def value():
            nonlocal seen
            fresh, seen = recorded[seen:], len(recorded)
            merged = [merge.op for run in fresh for merge in run.stats.merges]
            return tf.constant(2.0 if "MatMul" in merged else 1.0)

        module = Twice()
        yield lambda: tf.py_function(lambda _: value(), [tf.tanh(module.body(X))], tf.float32)


def test_a_wrong_output_fails(miscompiled):
    with pytest.raises(AssertionError, match=r"off \(first\) and on .*\n  outputs: .*1.0 and 2.0"):
        assert_same_results(miscompiled)
    assert_same_results(miscompiled, atol=1)


def test_a_wrong_output_of_a_call_traced_with_plugins_off_fails(runs, miscompiled):
    set_options({"use_plugin_optimizers": False})
    inner = opaque(miscompiled)
    outer = tf.function(lambda: inner())
    outer()
    with pytest.raises(AssertionError, match=r"1\.0 and 2\.0"):
        assert_same_results(outer)


@pytest.mark.parametrize("as_argument", [False, True])
def test_a_wrong_variable_fails_and_is_put_back(miscompiled, as_argument):
    total = tf.Variable(10.0, name="total")

    def fn(variable=total):
        variable.assign_add(miscompiled())

    with pytest.raises(AssertionError, match=r"variable total:0: the values 11.0 and 12.0"):
        assert_same_results(fn, *[total] * as_argument)
    assert total.numpy() == 10


def mutable_table():
    return tf.lookup.experimental.MutableHashTable(tf.string, tf.float32, 0.0)


def dense_table():
    return tf.lookup.experimental.DenseHashTable(tf.string, tf.float32, 0.0, "empty", "deleted")


@pytest.mark.parametrize("saved", [False, True])
@pytest.mark.parametrize("make", [mutable_table, dense_table])
def test_tables_are_compared_and_put_back(miscompiled, tmp_path, make, saved):
    module, keys = tf.Module(), tf.constant(["old", "new"])
    module.table = table = make()
    module.fixed = fixed = tf.lookup.StaticHashTable(
        tf.lookup.KeyValueTensorInitializer(["old"], [1.0]), 1.0
    )
    table.insert(["old"], [5.0])
    module.read = tf.function(lambda: table.lookup(keys), [])

    def add(x):
        table.insert(keys, table.lookup(keys) + x * fixed.lookup(keys))

    module.add = tf.function(add, [tf.TensorSpec(None)])
    if saved:
        tf.saved_model.save(module, tmp_path)
        module = tf.saved_model.load(tmp_path)
    assert_same_results(module.add, 1.0)
    with pytest.raises(AssertionError, match=r"table .*: at \['values'\]: 2 of"):
        assert_same_results(lambda: module.add(miscompiled()))
    assert module.read().numpy().tolist() == [5, 0]


def test_a_training_step_whose_first_call_makes_variables():
    model = keras.Sequential([keras.layers.Dense(4), keras.layers.Dropout(0.5)])
    model(X)
    optimizer = keras.optimizers.Adam(0.1)
    before = [tf.identity(each) for each in model.variables]

    @tf.function
    def step(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(model(x, training=True) ** 2)
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        return loss

    assert_same_results(step, X)
    assert_results_equal(before, [tf.identity(each) for each in model.variables], rtol=0, atol=0)
    assert_results_equal(tf.constant(0.0), [tf.identity(m) for m in optimizer._momentums], atol=0)
    step(X)
    assert optimizer.iterations.numpy() == 1


def test_mirrored_variables_are_put_back():
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    with strategy.scope():
        w = tf.Variable(1.0)
    assert_same_results(lambda: w.assign_add(1.0))
    assert_same_results(lambda v: v.assign_add(1.0), w)
    assert [each.numpy() for each in w.values] == [1, 1]


@pytest.mark.parametrize("check", CHECKS)
def test_random_streams_repeat_and_are_not_disturbed(check):
    def make():
        generator = tf.random.Generator.from_seed(1)
        nested = opaque(lambda: tf.random.normal([2], seed=3))
        return tf.function(lambda: [generator.normal([2]), tf.random.normal([2], seed=2), nested()])

    checked, untouched = make(), make()
    assert_results_equal(untouched(), checked())
    check(checked)
    assert_results_equal(untouched(), checked())


def test_unseeded_random_ops_are_not_blamed_on_the_plugin():
    unseeded = lambda: tf.raw_ops.RandomUniform(shape=[8], dtype=tf.float32)
    with pytest.raises(AssertionError, match=r"two runs with the plugin off differ.*set_seed"):
        assert_same_results(unseeded)


@pytest.mark.parametrize("check", CHECKS)
def test_everything_is_put_back_when_fn_raises(runs, check):
    count = tf.Variable(0)

    def fn(x):
        with tf.control_dependencies([count.assign_add(1)]):
            return tf.debugging.check_numerics(x / 0, "by zero")

    tf_plugin.enable(exclude=["second"])
    set_options({"use_plugin_optimizers": False})
    before = tf.config.optimizer.get_experimental_options()
    with pytest.raises(tf.errors.InvalidArgumentError, match="by zero"):
        check(fn, X)
    assert count.numpy() == 0
    assert tf.config.optimizer.get_experimental_options() == before
    set_options({"use_plugin_optimizers": True})
    with tf_plugin.record() as recorded:
        tf.function(Twice().body)(X)
    assert [refusal.reason for refusal in recorded[0].stats.refusals] == ["excluded"]


@pytest.mark.parametrize("check", CHECKS)
def test_what_cannot_be_checked_is_an_error(runs, check):
    check(lambda x: x @ x + x, X)
    iterator = iter(tf.data.Dataset.range(3))
    with pytest.raises(ValueError, match=r"cannot be saved and restored.*Iterator"):
        check(lambda: next(iterator))
    with pytest.raises(TypeError, match="fn must be callable, not str"):
        check("model")
    with tf.Graph().as_default(), pytest.raises(RuntimeError, match="eager execution"):
        check(tf.abs, 1.0)
    set_options({"disable_meta_optimizer": True})
    with pytest.raises(RuntimeError, match="disable_meta_optimizer"):
        check(tf.abs, X)


def test_arguments_are_those_of_a_tf_function():
    module = Twice()

    def fn(batch, scale, *rest, power=2):
        return module.body(batch["x"]) ** power * scale, batch["rows"] + 1, rest

    batch = {"x": X.numpy(), "rows": tf.ragged.constant([[1], []])}
    assert_same_results(fn, batch, 2.0, tf.sparse.from_dense(X), None)
    assert count_ops([optimized_graph(module.method, [[2.0]], plugin=True)])["MatMul"] == 1


def test_a_variable_hidden_in_an_argument_is_an_error():
    class Box:
        def __init__(self, variable):
            self.variable = variable

    concrete = tf.function(lambda v: v.assign_add(1)).get_concrete_function(tf.Variable(0))
    with pytest.raises(ValueError, match="an argument hides a variable"):
        assert_same_results(concrete, Box(tf.Variable(0)))


def test_results_of_other_types_and_bad_switches_are_refused():
    with pytest.raises(TypeError, match=r"both results .* IndexedSlices"):
        assert_same_results(lambda x: tf.IndexedSlices(x, tf.constant([0])), X)
    with pytest.raises(TypeError, match="plugin must be True, False or None, not 'off'"):
        optimized_graph(tf.abs, X, plugin="off")


def test_tensorflow_stops_collecting_graphs_after_a_check():
    optimized_graph(Twice().body, X)
    tf.function(lambda x: tf.sin(x))(X)
    with context.collect_graphs() as graphs:
        pass
    assert graphs == []
