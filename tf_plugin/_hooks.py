"""Turns the optimizer on and off inside TensorFlow."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tf_plugin import _options
from tf_plugin._loader import native

if TYPE_CHECKING:
    from tensorflow.core.protobuf.config_pb2 import ConfigProto


def enable(**options: object) -> None:
    """Optimizes every tf.function, Session and tf.data function first run from now on.

    Calling it again replaces the options. A bad option is a ValueError that lists
    the valid ones, and changes nothing.
    """
    import tensorflow as tf

    native().enable(_options.to_bytes(options))
    tf.config.optimizer.set_experimental_options({"use_plugin_optimizers": True})


def disable() -> None:
    """Turns this plugin off, and no other. Graphs that have run stay as they are."""
    native().disable()


def session_config(config: ConfigProto | None = None, **options: object) -> ConfigProto:
    """A copy of `config` with which one tf.compat.v1.Session runs the optimizer.

    It needs no `enable()`, and works when another plugin holds the device.
    """
    from tensorflow.core.protobuf.config_pb2 import ConfigProto

    if config is not None and not isinstance(config, ConfigProto):
        raise TypeError(f"config must be a ConfigProto, not {type(config).__name__}")
    parameters = _options.to_proto(options)
    native().check_options(parameters.SerializeToString())
    native().register_custom_optimizer()

    result = ConfigProto()
    if config is not None:
        result.CopyFrom(config)
    optimizers = result.graph_options.rewrite_options.custom_optimizers
    name = native().OPTIMIZER_NAME
    entry = next((each for each in optimizers if each.name == name), None)
    if entry is None:
        entry = optimizers.add(name=name)
    for key, value in parameters.attr.items():
        entry.parameter_map[key].CopyFrom(value)
    return result
