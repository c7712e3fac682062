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

import tf_plugin

tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)


@pytest.fixture
def runs(capfd):
    """Enables the plugin, and fails the test unless it ran and every graph was accepted."""
    tf_plugin.enable()
    with tf_plugin.record() as recorded:
        yield recorded
    tf_plugin.disable()
    assert recorded, "the plugin never ran"
    assert [run.error for run in recorded if run.error] == []
    assert rejections(capfd.readouterr().err) == []


@pytest.fixture
def python():
    """Runs code in a new process, for what can happen only once in one."""

    def run(code, **environment):
        path = os.pathsep.join(map(str, [Path(__file__).parents[2], Path(__file__).parent]))
        result = subprocess.run(
            [sys.executable, "-c", textwrap.dedent(code)],
            env=os.environ | {"PYTHONPATH": path} | environment,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert result.returncode == 0, result.stderr
        return result

    return run
