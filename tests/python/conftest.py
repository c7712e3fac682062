import gc
import os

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


def pytest_collection_finish():
    gc.freeze()  # Or each search of the heap walks all of TensorFlow's modules.


@pytest.fixture
def runs(tf_plugin_enabled, capfd):
    """Enables the plugin, and fails the test unless it ran and every graph was accepted."""
    yield tf_plugin_enabled
    assert tf_plugin_enabled, "the plugin never ran"
    assert [run.error for run in tf_plugin_enabled if run.error] == []
    assert rejections(capfd.readouterr().err) == []
