"""Each case needs a process of its own, in which nothing has enabled the plugin yet."""

from processes import run_after_import, run_from_scratch

from tf_plugin._loader import library_path

USERS_TESTS = """
import sys

def test_installing_loads_nothing():
    assert not {"tensorflow", "numpy", "tf_plugin._native"} & set(sys.modules)

def test_off_before():
    global tf, tf_plugin, layer_twice, shared, switches
    import layer_twice, tensorflow as tf, tf_plugin
    w = tf.Variable([[3.0]])
    shared = tf.function(lambda: layer_twice.body(tf.ones([1, 1]), w))
    shared()
    switches = tf.config.optimizer.get_experimental_options()
    assert layer_twice.products_in_function() == 2

def test_on_even_for_a_function_that_has_run(tf_plugin_enabled):
    shared()
    assert any(run.changed for run in tf_plugin_enabled)
    tf_plugin.enable(log=True)
    tf.config.optimizer.set_experimental_options({"remapping": False})

def test_off_after():
    assert layer_twice.products_in_function() == 2
    assert tf.config.optimizer.get_experimental_options() == switches
"""


def test_the_fixture_affects_one_test(tmp_path):
    path = tmp_path / "test_model.py"
    path.write_text(USERS_TESTS)
    result = run_from_scratch(
        f"""
        import sys, tf_plugin
        assert tf_plugin.testing.assert_same_results and "pytest" not in sys.modules
        import pytest
        sys.exit(pytest.main(["-p", "tf_plugin._pytest_plugin", {str(path)!r}]))
        """,
        PYTEST_DISABLE_PLUGIN_AUTOLOAD="1",
    )
    assert "4 passed" in result.stdout


def test_a_plugin_that_tensorflow_loaded_stays_on_with_its_options():
    result = run_after_import(
        """
        import os, sys
        from layer_twice import body, products_in_function, tf
        from tf_plugin import testing
        w = tf.Variable([[3.0]])
        fn = lambda x: body(x, w)
        testing.assert_no_duplicate_work(fn, tf.ones([1, 1]))
        del os.environ["TF_PLUGIN_OPTIONS"]
        testing.assert_same_results(fn, tf.ones([1, 1]))
        assert "use_plugin_optimizers" not in tf.config.optimizer.get_experimental_options()
        print("checked", file=sys.stderr, flush=True)
        assert products_in_function() == 1
        """,
        TF_PLUGGABLE_DEVICE_LIBRARY_PATH=str(library_path()),
        TF_PLUGIN_OPTIONS="log=true",
    )
    assert "(early): " in result.stderr.partition("checked")[2]
