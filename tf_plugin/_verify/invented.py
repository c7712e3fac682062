"""Seeded inputs, for where the user gave none."""

import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from tf_plugin._verify.code import Feature

_WORDS = (b"a", b"b", b"1", b"the", b"Hello world")


class CannotInventError(Exception):
    pass


class Style(NamedTuple):
    rank: int  # where the model leaves it open
    size: int  # of a dimension, likewise
    integers: range
    words: tuple[bytes, ...]
    signed: bool = False
    scale: float = 1.0
    omits_features: bool = False
    seed: int = 0


# From the most telling to the most likely to be accepted.
STYLES = (
    Style(2, 3, range(10), _WORDS, signed=True),
    Style(2, 3, range(2), _WORDS),
    Style(1, 2, range(2), (b"0", b"1")),
    Style(2, 32, range(2), _WORDS),
    Style(1, 1, range(1, 2), (b"",)),
    Style(0, 1, range(1), (b"",)),
)
SMALLEST = Style(2, 1, range(2), _WORDS)


def variations(style: Style) -> list[Style]:
    """They take a model that accepts `style` down its other paths."""
    changes: list[dict[str, Any]] = [
        {"signed": False, "integers": range(1, 2), "omits_features": True},
        {"signed": False, "scale": -1.0, "integers": range(1), "size": 1},
        {"signed": True, "size": max(style.size, 8)},
        {"signed": True, "scale": 10.0, "integers": range(-3, 4)},
        {"signed": False, "scale": 1e3, "integers": range(100)},
        {"signed": False, "scale": -1e3, "integers": range(-100, 0)},
        {"signed": True, "scale": 1e-3, "words": (b"", b"A b", "é".encode())},
        {"signed": False, "scale": 0.0},
    ]
    return [style._replace(seed=i, **change) for i, change in enumerate(changes, 1)]


def invent(spec: Any, style: Style, seed: str, features: Sequence[Feature] = ()) -> Any:
    """With `features`, each string is an example that has them."""
    import numpy as np
    import tensorflow as tf

    if not isinstance(spec, tf.TensorSpec | tf.RaggedTensorSpec | tf.SparseTensorSpec):
        raise CannotInventError(f"no {type(spec).__name__} can be invented as an input")
    random = np.random.default_rng([zlib.crc32(seed.encode()), style.seed])
    sizes = [None] * style.rank if spec.shape.rank is None else spec.shape
    shape = [style.size if size is None else size for size in sizes]
    if spec.dtype == tf.string and features:
        examples = [_example(features, style, random) for _ in np.ndindex(*shape)]
        array = np.array(examples, object).reshape(shape)
    else:
        array = _values(spec.dtype, shape, style, random)
    dense = tf.constant(array, spec.dtype)
    if isinstance(spec, tf.RaggedTensorSpec):
        return tf.RaggedTensor.from_tensor(
            dense, ragged_rank=spec.ragged_rank, row_splits_dtype=spec.row_splits_dtype
        )
    return tf.sparse.from_dense(dense) if isinstance(spec, tf.SparseTensorSpec) else dense


def nudged(inputs: list[Any]) -> list[Any]:
    """With each float moved about as far as rounding would move it."""
    import numpy as np
    import tensorflow as tf

    def nudge(tensor: Any) -> Any:
        if not (tensor.dtype.is_floating or tensor.dtype.is_complex):
            return tensor
        step = 4 * np.spacing(tensor.dtype.real_dtype.as_numpy_dtype(1))
        steps = float(step) * np.random.default_rng(0).choice([-1, 1], tensor.shape)
        return tf.constant(np.asarray(tensor.numpy() * (1 + steps), tensor.dtype.as_numpy_dtype))

    return list(tf.nest.map_structure(nudge, inputs, expand_composites=True))


def _values(dtype: Any, shape: list[int], style: Style, random: Any) -> Any:
    import numpy as np
    import tensorflow as tf

    def floats() -> Any:
        plain = random.normal(size=shape) if style.signed else random.uniform(0.1, 0.9, shape)
        return plain * style.scale

    if dtype == tf.string:
        array = np.array(style.words, object)[random.integers(len(style.words), size=shape)]
    elif dtype.is_floating:
        array = floats()
    elif dtype.is_complex:
        array = floats() + 1j * floats()
    elif dtype.is_integer or dtype.is_bool:
        array = random.integers(style.integers.start, style.integers.stop, shape)
        array = array % 2 if dtype.is_bool else array
    else:
        raise CannotInventError(f"no {dtype.name} can be invented as an input")
    return np.asarray(array, object if dtype == tf.string else None).astype(dtype.as_numpy_dtype)


def _example(features: Sequence[Feature], style: Style, random: Any) -> bytes:
    """A SequenceExample with no feature lists has the bytes of an Example."""
    import tensorflow as tf

    example = tf.train.SequenceExample()
    # Lists that belong together, such as indices and values, must be equally long.
    rows = int(random.integers(1, style.size + 1))
    for feature in features:
        if style.omits_features and not feature.is_required:
            continue
        name = feature.name.decode(errors="replace")
        if feature.in_feature_list:
            steps = example.feature_lists.feature_list[name]
            steps.Clear()
            targets = [steps.feature.add() for _ in range(style.size)]
        else:
            targets = [example.context.feature[name]]
        dtype = tf.as_dtype(feature.dtype)
        kind = {tf.string: "bytes_list", tf.float32: "float_list"}.get(dtype, "int64_list")
        for target in targets:
            count = feature.size * (rows if feature.is_repeated else 1)
            getattr(target, kind).value[:] = _values(dtype, [count], style, random).tolist()
    return bytes(example.SerializeToString(deterministic=True))
