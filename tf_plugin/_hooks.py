"""Turns the optimizer on and off inside TensorFlow."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from tf_plugin import _options
from tf_plugin._loader import native
from tf_plugin._record import record

if TYPE_CHECKING:
    from tensorflow.core.protobuf.config_pb2 import ConfigProto

_DEFAULTS_VARIABLE = "TF_PLUGIN_OPTIONS"


class _Setting(NamedTuple):
    enabled: bool
    options: bytes = b""
    defaults: str = ""  # what the environment said when the options were set


# What C++ was last told, since it has no getter. None until it is told something.
_setting: _Setting | None = None


def enable(**options: object) -> None:
    """Optimizes every tf.function, Session and tf.data function from now on.

    Calling it again replaces the options. A bad option is a ValueError that lists
    the valid ones, and changes nothing.
    """
    native()  # Says what to install, if anything is missing.
    import tensorflow as tf

    _apply(_enabled_with(_options.to_bytes(options)))
    _follow_tensorflows_switch()
    tf.config.optimizer.set_experimental_options({"use_plugin_optimizers": True})


def disable() -> None:
    """Turns this plugin off, and no other. Graphs that have run stay as they are."""
    _apply(_Setting(enabled=False))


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


def is_on() -> bool:
    """Whether the plugin is enabled, and TensorFlow's switches let it run."""
    import tensorflow as tf

    switches = tf.config.optimizer.get_experimental_options()
    allowed = switches.get("use_plugin_optimizers", True) and not switches["disable_meta_optimizer"]
    return bool(allowed) and _current_setting().enabled


@contextlib.contextmanager
def switched(on: bool) -> Iterator[None]:
    """Turns the plugin on or off for a block, then restores it and Grappler's options.

    Options in force stay so. TensorFlow's switch is on either way, so that only this plugin
    differs between the two, and so that no call traced in the block keeps plugins off.
    """
    import tensorflow as tf

    switches = tf.config.optimizer.get_experimental_options()
    before = _current_setting()
    try:
        if not on:
            disable()
        elif not before.enabled:
            enable()
        tf.config.optimizer.set_experimental_options({"use_plugin_optimizers": True})
        yield
    finally:
        unset = dict.fromkeys(tf.config.optimizer.get_experimental_options())
        tf.config.optimizer.set_experimental_options(unset | switches)
        _apply(before)


def _enabled_with(options: bytes) -> _Setting:
    return _Setting(True, options, os.environ.get(_DEFAULTS_VARIABLE, ""))


def _apply(setting: _Setting) -> None:
    global _setting
    if setting.enabled:
        with _defaults(setting.defaults):
            native().enable(setting.options)
    else:
        native().disable()
    _setting = setting


@contextlib.contextmanager
def _defaults(text: str) -> Iterator[None]:
    """C++ reads the environment anew at each `enable`; Python's copy stays as it is."""
    now = os.environ.get(_DEFAULTS_VARIABLE, "")
    if text == now:
        yield
        return
    os.putenv(_DEFAULTS_VARIABLE, text)
    try:
        yield
    finally:
        os.putenv(_DEFAULTS_VARIABLE, now)


def _current_setting() -> _Setting:
    global _setting
    if _setting is None:
        _setting = _enabled_with(b"") if _tensorflow_enabled_it() else _Setting(enabled=False)
    return _setting


def _tensorflow_enabled_it() -> bool:
    """TF_PLUGGABLE_DEVICE_LIBRARY_PATH may name any plugin, so only a run can tell."""
    import tensorflow as tf

    switches = tf.config.optimizer.get_experimental_options()
    allowing = {"use_plugin_optimizers": True, "disable_meta_optimizer": False}
    tf.config.optimizer.set_experimental_options(allowing)
    try:
        with tf.init_scope(), record() as runs:
            probe = tf.function(lambda x: -tf.abs(x), autograph=False)
            probe.get_concrete_function(tf.TensorSpec([]))(tf.constant(1.0))
    finally:
        tf.config.optimizer.set_experimental_options({key: switches.get(key) for key in allowing})
    return len(runs) > 0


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
