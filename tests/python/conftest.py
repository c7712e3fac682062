import gc
import os
import subprocess
import sys
import textwrap
from pathlib import Path

# The tests read TensorFlow's warnings.
os.environ["TF_CPP_MIN_LOG_LEVEL"] = "1"
os.environ.pop("TF_PLUGIN_OPTIONS", None)

import pytest
import tensorflow as tf
from acceptance import rejections

# Tracing makes millions of objects, and the collector would walk them again and again.
gc.set_threshold(100_000, 20, 20)

tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)


@pytest.fixture
def runs(tf_plugin_enabled, capfd):
    """Enables the plugin, and fails the test unless it ran and every graph was accepted."""
    yield tf_plugin_enabled
    assert tf_plugin_enabled, "the plugin never ran"
    assert [run.error for run in tf_plugin_enabled if run.error] == []
    assert rejections(capfd.readouterr().err) == []


@pytest.fixture
def python():
    """Runs code in a new process, for what can happen only once in one."""

    def run(code, **environment):
        path = os.pathsep.join(map(str, [Path(__file__).parents[2], Path(__file__).parent]))
        # Keras would take a second to import it.
        start = "import gc, sys; gc.disable(); sys.modules['matplotlib'] = None\n"
        result = subprocess.run(
            [sys.executable, "-c", start + textwrap.dedent(code)],
            env=os.environ | {"PYTHONPATH": path} | environment,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert result.returncode == 0, result.stderr
        return result

    return run
