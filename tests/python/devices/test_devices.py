"""The plugin with a second kind of device, and beside a vendor's graph optimizer."""

from pathlib import Path

import pytest
from processes import run_after_import

from tf_plugin._loader import library_path

# The product runs on the device, and Sin on the CPU.
MERGES_ACROSS_TWO_DEVICES = """
        from layer_twice import *
        w = tf.Variable([[2.0]])
        tf.function(lambda x: tf.sin(x @ w))(tf.constant([[1.0]]))
        assert products_in_function() == 1
        import tf_plugin
        assert products_in_session(tf_plugin.session_config()) == 1
"""


def test_on_two_gpus(host_device):
    tests = Path(__file__).with_name("on_two_gpus.py")
    run_after_import(
        f"import pytest, sys; sys.stdout = sys.stderr; exit(pytest.main(['-q', '{tests}']))",
        TF_PLUGGABLE_DEVICE_LIBRARY_PATH=host_device(),
        HOST_DEVICE="GPU",
    )


@pytest.mark.parametrize(
    ("kind", "holds", "ours_first"),
    [("GPU", "GPU", False), ("XPU", "XPU", True), ("GPU", "CPU", True)],
)
def test_any_order_of_loading_works_beside_a_vendors_optimizer(
    host_device, kind, holds, ours_first
):
    libraries = [host_device("WITH_OPTIMIZER"), str(library_path())]
    result = run_after_import(
        f"""
        from tensorflow.python.framework.load_library import load_pluggable_device_library
        for library in {libraries[:: -1 if ours_first else 1]}:
            load_pluggable_device_library(library)
        {MERGES_ACROSS_TWO_DEVICES}""",
        HOST_DEVICE=kind,
        HOST_OPTIMIZER=holds,
        HOST_OPTIMIZER_TURNS_A_PASS_OFF="1",
    )
    assert f"another Grappler plugin holds the {holds}" in result.stderr


def test_a_vendors_device_may_even_come_after_the_first_graph(host_device):
    run_after_import(
        f"""
        from tensorflow.python.framework.load_library import load_pluggable_device_library
        from layer_twice import *
        import tf_plugin
        tf_plugin.enable()
        assert products_in_session() == 1
        load_pluggable_device_library({host_device("WITH_OPTIMIZER")!r})
        {MERGES_ACROSS_TWO_DEVICES}""",
        HOST_DEVICE="GPU",
        HOST_OPTIMIZER="GPU",
    )


def test_a_session_that_ran_before_enable_is_optimized():
    run_after_import("""
        import tf_plugin
        from layer_twice import *
        with tf.Graph().as_default(), v1.Session() as session:
            w = tf.Variable([[3.0]])
            out = body(w, w)
            session.run(w.initializer)
            tf_plugin.enable()
            with tf_plugin.record() as runs:
                session.run(out)
        assert any(run.changed for run in runs)
    """)
