"""Calls a model twice where that can show more than once."""

from collections.abc import Callable

from tf_plugin._verify.arrays import Results, as_array
from tf_plugin._verify.code import Code


def once_or_twice(call: Callable[[], Results], code: Code) -> Results:
    """A second call shows what a random op or a hidden resource keeps from the first."""
    import tensorflow as tf

    results = call()
    if code.writes or code.draws:
        try:
            results |= {f"{name} of a second call": each for name, each in call().items()}
        except tf.errors.CancelledError:
            raise
        except tf.errors.OpError as error:
            results["the error of a second call"] = as_array(type(error).__name__.encode())
    return results
