"""Compares arrays, without much memory of its own."""

import os
from collections.abc import Iterator
from typing import Any, NamedTuple

# Arrays by name. A gradient can be None.
Results = dict[str, Any]

NOISE = "is too near zero to tell a change from rounding"
# Where large terms cancel, the rounding that is left can be all of a result.
_NOISE_PER_TOLERANCE = 0.01
_CHUNK = 1 << 18
_SAMPLE_STEP = 31


class Difference(NamedTuple):
    size: float = 0.0  # the largest
    fault: str = ""


def as_array(value: Any) -> Any:
    """Shares the memory of a tensor, and keeps the NULs at the end of a string."""
    import numpy as np
    import tensorflow as tf

    if isinstance(value, tf.IndexedSlices):  # NumPy's zeros take no memory until they are written.
        dense = np.zeros(value.dense_shape.numpy(), value.dtype.as_numpy_dtype)
        np.add.at(dense, value.indices.numpy(), value.values.numpy())
        return dense
    if isinstance(value, tf.Tensor):
        value = value._numpy()
    return (
        None if value is None else np.asarray(value, object if isinstance(value, bytes) else None)
    )


def sample_of(value: Any) -> Any:
    """Of a large tensor, a copy of some elements from all over it."""
    array = as_array(value)
    if array is None or array.size <= _CHUNK:
        return array
    return array.reshape(-1)[::_SAMPLE_STEP].copy()


def without_folder(results: Results, assets: str | None) -> Results:
    """The path of an asset says where the model lies, and that is no difference."""
    import numpy as np

    if assets is None:
        return results
    folder = os.fsencode(assets)
    shorten = np.frompyfunc(lambda text: text.replace(folder, b"assets"), 1, 1)
    return results | {
        name: as_array(shorten(array))
        for name, array in results.items()
        if array is not None and array.dtype == object
    }


def differences(
    old: Results, new: Results, tolerance: float, share_one_scale: bool = False
) -> dict[str, Difference]:
    """Of the results that are not equal."""
    found = {name: Difference(0.0, "is new") for name in new if name not in old}
    found |= {name: Difference(0.0, "is missing") for name in old if name not in new}
    unequal = [name for name in old if name in new and not _is_equal(old[name], new[name])]
    shared = max(map(_typical_size, old.values())) if unequal and share_one_scale else 0.0
    for name in unequal:
        scale = max(shared, _typical_size(old[name]))
        found[name] = _difference(old[name], new[name], tolerance, scale)
    return found


def has_nan(array: Any) -> bool:
    import numpy as np

    return _is_inexact(array) and any(np.isnan(part).any() for part in _chunks(array))


def has_no_number(array: Any) -> bool:
    """Whether it has elements, and all are NaN or infinite."""
    import numpy as np

    if not _is_inexact(array) or array.size == 0:
        return False
    return not any(np.isfinite(part).any() for part in _chunks(array))


def _is_equal(old: Any, new: Any) -> bool:
    import numpy as np

    if old is None or new is None:
        return old is new
    if (old.dtype, old.shape) != (new.dtype, new.shape):
        return False
    return all(map(np.array_equal, _chunks(old), _chunks(new)))


def _difference(old: Any, new: Any, tolerance: float, scale: float) -> Difference:
    import numpy as np

    if old is None or new is None or old.dtype != new.dtype or old.shape != new.shape:
        kinds = ["None" if each is None else f"{each.dtype} {each.shape}" for each in (new, old)]
        return Difference(0.0, f"is {kinds[0]}, and was {kinds[1]}")
    if not _is_inexact(old):
        return Difference(0.0, "has other values")
    if tolerance > 0 and old.dtype.itemsize < 4:  # A narrow type rounds by more.
        tolerance = max(tolerance, 4 * float(np.spacing(old.dtype.type(1))))
    largest = beyond = 0.0
    for a, b in zip(_chunks(old), _chunks(new), strict=True):
        finite = np.isfinite(a) & np.isfinite(b)
        if not np.array_equal(a[~finite], b[~finite], equal_nan=True):
            return Difference(0.0, "has NaN or infinity in other places")
        with np.errstate(over="ignore"):
            gaps = np.abs(a[finite] - b[finite])
            allowed = tolerance * np.abs(a[finite]) + tolerance * scale
        largest = max(largest, float(gaps.max(initial=0)))
        beyond = max(beyond, float(gaps[gaps > allowed].max(initial=0)))
    if beyond == 0:
        return Difference(largest)
    is_noise = beyond <= _NOISE_PER_TOLERANCE * tolerance
    return Difference(largest, NOISE if is_noise else f"differs by {largest:.3g}")


def _is_inexact(array: Any) -> bool:
    import tensorflow as tf

    if array is None or array.dtype.kind in "OSU":
        return False
    dtype = tf.as_dtype(array.dtype)
    return bool(dtype.is_floating or dtype.is_complex)


def _chunks(array: Any) -> Iterator[Any]:
    flat, is_narrow = array.reshape(-1), array.dtype.itemsize < 4 and _is_inexact(array)
    for start in range(0, flat.size, _CHUNK):
        part = flat[start : start + _CHUNK]
        yield part.astype("float32") if is_narrow else part


def _typical_size(array: Any) -> float:
    """The median magnitude, which one huge element cannot raise. Of each chunk, in a large one."""
    import numpy as np

    medians = []
    for part in _chunks(array) if _is_inexact(array) else ():
        sizes = np.abs(part)
        sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
        medians += [np.median(sizes)] if sizes.size else []
    return float(np.median(medians)) if medians else 0.0
