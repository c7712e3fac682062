"""Has TensorFlow optimize functions anew, and leaves the user's own as they are."""

import contextlib
import uuid
from collections.abc import Iterator


def new_kernels_name() -> str:
    return f"tf_plugin_{uuid.uuid4().hex}"


@contextlib.contextmanager
def kernels_named(
    name: str, fuse: bool = True, optimize: bool = True, plugins: bool = False
) -> Iterator[None]:
    """TensorFlow keeps a function's graph and kernels for each config, so this makes its own.

    Clearing its cache instead would restart the seeded random ops of all the user's functions.
    """
    from tensorflow.core.protobuf.config_pb2 import ConfigProto
    from tensorflow.python.eager import context

    usual = context.context().function_call_options
    config = ConfigProto.FromString(usual.config_proto_serialized)
    config.experimental.session_metadata.name = name
    rewrites = config.graph_options.rewrite_options
    rewrites.disable_meta_optimizer |= not optimize
    if plugins:
        rewrites.use_plugin_optimizers = rewrites.ON
    if not fuse:
        rewrites.remapping = rewrites.OFF
    context.context().function_call_options = context.FunctionCallOptions(
        usual.executor_type, config
    )
    try:
        yield
    finally:
        context.context().function_call_options = usual
