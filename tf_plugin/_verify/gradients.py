"""What both loaders differentiate."""

from collections.abc import Sequence
from typing import Any

_MOST_SEPARATE_OUTPUTS = 4


def is_differentiable(dtype: Any) -> bool:
    return bool(dtype.is_floating or dtype.is_complex)


def targets_among(outputs: dict[str, Any]) -> dict[str, list[int]]:
    """The positions of all differentiable outputs, given their dtypes, and then of each alone.

    One that is left out can turn None into zeros or NaN.
    """
    single = {
        name: [i] for i, (name, dtype) in enumerate(outputs.items()) if is_differentiable(dtype)
    }
    if len(single) < 2:
        return single
    together = {"all outputs": [i for [i] in single.values()]}
    return together | dict(list(single.items())[:_MOST_SEPARATE_OUTPUTS])


def weights_for(outputs: Sequence[Any]) -> list[Any]:
    """Ones would hide a fault under a softmax or a normalization."""
    import tensorflow as tf

    def weights(y: Any, index: int) -> Any:
        def part(seed: int) -> Any:
            return tf.cast(
                tf.random.stateless_normal(tf.shape(y), [seed, index]), y.dtype.real_dtype
            )

        return tf.complex(part(1), part(2)) if y.dtype.is_complex else part(1)

    return [weights(y, index) for index, y in enumerate(outputs)]


def name_of_gradient(target: str, source: str) -> str:
    return f"the gradient of {target} for {source}"
