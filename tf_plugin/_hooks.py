"""Turns the optimizer on and off inside TensorFlow."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

from tf_plugin import _options
from tf_plugin._loader import native

if TYPE_CHECKING:
    from tensorflow.core.protobuf.config_pb2 import ConfigProto


def enable(**options: object) -> None:
    """Optimizes every tf.function, Session and tf.data function from now on.

    Calling it again replaces the options. A bad option is a ValueError that lists
    the valid ones, and changes nothing.
    """
    import tensorflow as tf

    native().enable(_options.to_bytes(options))
    _follow_tensorflows_switch()
    tf.config.optimizer.set_experimental_options({"use_plugin_optimizers": True})


def disable() -> None:
    """Turns this plugin off, and no other. Graphs that have run stay as they are."""
    native().disable()


def session_config(config: ConfigProto | None = None, **options: object) -> ConfigProto:
    """A copy of `config` with which one tf.compat.v1.Session runs the optimizer.

    It needs no `enable()`, and works when another plugin holds the device. The
    default is what a Session would use: the settings of `tf.config`.
    """
    from tensorflow.core.protobuf.config_pb2 import ConfigProto
    from tensorflow.python.eager import context

    if config is not None and not isinstance(config, ConfigProto):
        raise TypeError(f"config must be a ConfigProto, not {type(config).__name__}")
    parameters = _options.to_proto(options)
    native().check_options(parameters.SerializeToString())
    native().register_custom_optimizer()
    _follow_tensorflows_switch()

    result = ConfigProto()
    result.CopyFrom(context.context().config if config is None else config)
    optimizers = result.graph_options.rewrite_options.custom_optimizers
    name = native().OPTIMIZER_NAME
    entry = next((each for each in optimizers if each.name == name), None)
    if entry is None:
        entry = optimizers.add(name=name)
    for key, value in parameters.attr.items():
        entry.parameter_map[key].CopyFrom(value)
    return result


@functools.cache
def _follow_tensorflows_switch() -> None:
    """tf.data optimizes its functions under a default config, so C++ must be told."""
    from tensorflow.python.eager import context

    set_options = context.Context.set_optimizer_experimental_options

    @functools.wraps(set_options)
    def set_and_tell(self: Any, options: dict[str, object]) -> None:
        set_options(self, options)
        allowed = self.get_optimizer_experimental_options().get("use_plugin_optimizers", True)
        native().set_suspended(not allowed)

    context.Context.set_optimizer_experimental_options = set_and_tell
    context.context().set_optimizer_experimental_options({})
