"""The user's inputs, and seeded ones where there are none."""

import io
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tf_plugin._models.files import as_one_line


class CannotInventError(Exception):
    pass


class _Style(NamedTuple):
    rank: int  # where the model leaves it open
    size: int  # of a dimension, likewise
    integers: range
    signed: bool
    words: tuple[bytes, ...]


# From the most telling to the most likely to be accepted. An empty string is a valid tf.Example.
_WORDS = (b"a", b"b", b"1", b"the", b"Hello world")
_STYLES = (
    _Style(2, 3, range(10), True, _WORDS),
    _Style(1, 2, range(2), False, (b"0", b"1")),
    _Style(2, 32, range(2), False, _WORDS),
    _Style(1, 1, range(1, 2), False, (b"",)),
    _Style(0, 1, range(1), False, (b"",)),
)


class Inputs:
    """An array named `x` feeds every input of that name, and `signature/x` only one."""

    def __init__(self, path: str | None) -> None:
        self._path = path
        self._arrays = {} if path is None else _read(path)
        self._unused = set(self._arrays)

    def candidates(self, owner: str, specs: Sequence[Any], strict: bool) -> Iterator[list[Any]]:
        """Values for `specs`, best first. With `strict`, the user's must fit and always stay."""
        given = [self._given(owner, spec, strict) for spec in specs]
        sources = (
            [given]
            if strict or all(each is None for each in given)
            else [given, [None] * len(specs)]
        )
        for values in sources:
            for style in _STYLES if any(each is None for each in values) else _STYLES[:1]:
                yield [
                    _invent(spec, style, f"{owner}/{index}") if value is None else value
                    for index, (spec, value) in enumerate(zip(specs, values, strict=True))
                ]

    def check_all_used(self) -> None:
        if self._unused:
            raise ValueError(
                f"{self._path} has arrays that are no input of the model: "
                f"{', '.join(sorted(self._unused))}; name each after an input"
            )

    def _given(self, owner: str, spec: Any, strict: bool) -> Any:
        import numpy as np
        import tensorflow as tf

        if not isinstance(spec, tf.TensorSpec):
            return None
        keys = [key for key in (f"{owner}/{spec.name}", spec.name) if key in self._arrays]
        if not keys:
            return None
        array = self._arrays[keys[0]]
        if spec.dtype == tf.string:
            fits = array.dtype.kind in "SU"
        else:
            fits = array.dtype.kind in "biufc" and np.can_cast(
                array.dtype, spec.dtype.as_numpy_dtype, "same_kind"
            )
            fits |= array.dtype.kind in "iu" and spec.dtype.is_integer
        if fits and spec.shape.is_compatible_with(array.shape):
            self._unused -= set(keys)
            return tf.constant(
                array if spec.dtype == tf.string else array.astype(spec.dtype.as_numpy_dtype)
            )
        if strict:
            raise ValueError(
                f"array {keys[0]} of {self._path} is {array.dtype} {array.shape}, but {owner} "
                f"takes {spec.dtype.name} {spec.shape}: change it, or name it "
                f"SIGNATURE/{spec.name} for another signature"
            )
        return None


def _read(path: str) -> dict[str, Any]:
    import numpy as np
    import tensorflow as tf

    with as_one_line("read", path), tf.io.gfile.GFile(path, "rb") as file:
        data = file.read()
    try:
        return dict(np.lib.npyio.NpzFile(io.BytesIO(data)))
    except (ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(
            f"{path} is not an .npz file of plain arrays ({error}): write it with numpy.savez"
        ) from None


def _invent(spec: Any, style: _Style, seed: str) -> Any:
    import numpy as np
    import tensorflow as tf

    if not isinstance(spec, tf.TensorSpec | tf.RaggedTensorSpec | tf.SparseTensorSpec):
        raise CannotInventError(f"no {type(spec).__name__} can be invented as an input")
    random = np.random.default_rng(zlib.crc32(seed.encode()))
    sizes = [None] * style.rank if spec.shape.rank is None else spec.shape
    shape = [style.size if size is None else size for size in sizes]
    dtype = spec.dtype
    if dtype == tf.string:
        array = np.array(style.words, object)[random.integers(len(style.words), size=shape)]
    elif dtype.is_floating or dtype.is_complex:
        array = random.normal(size=shape) if style.signed else random.uniform(0.1, 0.9, shape)
    elif dtype.is_integer or dtype.is_bool:
        array = random.integers(style.integers.start, style.integers.stop, shape)
    else:
        raise CannotInventError(f"no {dtype.name} can be invented as an input")
    dense = tf.constant(np.asarray(array, dtype.as_numpy_dtype), dtype)
    if isinstance(spec, tf.RaggedTensorSpec):
        return tf.RaggedTensor.from_tensor(
            dense, ragged_rank=spec.ragged_rank, row_splits_dtype=spec.row_splits_dtype
        )
    return tf.sparse.from_dense(dense) if isinstance(spec, tf.SparseTensorSpec) else dense
