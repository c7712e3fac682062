"""Runs one part of two models on the same inputs, and judges the results."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from tf_plugin._verify.findings import Check
from tf_plugin._verify.inputs import CannotInventError

# Arrays by name. A gradient can be None.
Results = dict[str, Any]
# Each call starts from the variables as they were saved.
Runner = Callable[[list[Any]], Results]

# Two calls also show what a seeded random op or a table keeps from one to the next.
_CALLS = 2
_CALLS_TO_FIND_RANDOMNESS = 12
# Where large terms cancel, the rounding that is left can be all of a result.
_NOISE_PER_TOLERANCE = 0.01
_NOISE = "is too near zero to tell a change from rounding"


class Pair(NamedTuple):
    subject: str
    before: Runner
    after: Runner
    # A gradient that cancels to nothing is still rounded like the others.
    share_one_scale: bool = False


def first_line(error: BaseException) -> str:
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    # After a stack trace, TensorFlow gives the cause and then the node.
    causes = [lines[i - 1] for i, line in enumerate(lines) if i and line.startswith("[[")]
    return f"{type(error).__name__}: {(causes or lines or [''])[0][:200]}"


def check(pair: Pair, candidates: Iterable[list[Any]], tolerance: float) -> Check:
    """Uses the first inputs on which the original gives something to compare."""
    refusals = []
    try:
        for inputs in candidates:
            old, new = _attempt(pair.before, inputs), _attempt(pair.after, inputs)
            if isinstance(old, Exception):
                refusals.append(f"the original fails on the inputs ({first_line(old)})")
            elif not old:
                refusals.append("it has no output or state")
            elif all(map(_is_all_nan, old.values())):
                refusals.append("the original gives only NaN on the inputs")
            else:
                return _judge(pair, inputs, old, new, tolerance)
    except CannotInventError as error:
        refusals.append(str(error))
    return Check(pair.subject, "unchecked", refusals[0])


def _attempt(run: Runner, inputs: list[Any]) -> Results | Exception:
    try:
        return run(inputs)
    except Exception as error:  # A model can raise anything, and so can its gradient.
        return error


def _judge(
    pair: Pair, inputs: list[Any], old: Results, new: Results | Exception, tolerance: float
) -> Check:
    first = old
    faults: dict[str, str] = {}
    sizes: dict[str, float] = {}
    for call in range(_CALLS):
        if call > 0:
            again, new = _attempt(pair.before, inputs), _attempt(pair.after, inputs)
            if isinstance(again, Exception):
                break
            old = again
        if isinstance(new, Exception):
            return Check(pair.subject, "failed", f"it fails ({first_line(new)})")
        for name, (size, fault) in _differences(old, new, tolerance, pair.share_one_scale).items():
            sizes[name] = max(size, sizes.get(name, 0.0))
            if fault and faults.get(name, _NOISE) == _NOISE:
                faults[name] = fault
    unsteady = _unsteady(pair, inputs, first, tolerance) if faults else set()
    largest = max((size for name, size in sizes.items() if name not in unsteady), default=0.0)
    for name, fault in faults.items():
        if name not in unsteady and fault != _NOISE:
            return Check(pair.subject, "failed", f"{name} {fault}", largest)
    if faults and not unsteady:
        return Check(pair.subject, "unchecked", f"a result {_NOISE}", largest)
    if faults:
        return Check(
            pair.subject, "unchecked", "random results: the original's differ from call to call"
        )
    return Check(pair.subject, "passed", "", largest)


def _unsteady(pair: Pair, inputs: list[Any], first: Results, tolerance: float) -> set[str]:
    names: set[str] = set()
    for _ in range(_CALLS_TO_FIND_RANDOMNESS):
        results = _attempt(pair.before, inputs)
        _attempt(pair.after, inputs)  # Keeps its generators and tables in step.
        if isinstance(results, Exception):
            break
        known = len(names)
        differences = _differences(first, results, tolerance, pair.share_one_scale)
        names |= {name for name, (_, fault) in differences.items() if fault}
        if known == len(names) > 0:
            break
    return names


def _differences(
    old: Results, new: Results, tolerance: float, share_one_scale: bool
) -> dict[str, tuple[float, str]]:
    """For each result, its largest difference, and what is wrong with it if anything."""
    scales = {name: _typical_size(array) for name, array in old.items()}
    if share_one_scale:
        scales = dict.fromkeys(scales, max(scales.values()))
    found = {name: (0.0, "is new") for name in new if name not in old}
    for name, array in old.items():
        found[name] = (
            _difference(array, new[name], tolerance, scales[name])
            if name in new
            else (0.0, "is missing")
        )
    return found


def _difference(old: Any, new: Any, tolerance: float, scale: float) -> tuple[float, str]:
    import numpy as np

    if old is None or new is None or old.dtype != new.dtype or old.shape != new.shape:
        kinds = ["None" if each is None else f"{each.dtype} {each.shape}" for each in (new, old)]
        return 0.0, "" if old is new else f"is {kinds[0]}, and was {kinds[1]}"
    if not _is_inexact(old):
        return 0.0, "" if np.array_equal(old, new) else "has other values"
    if tolerance > 0 and old.dtype.itemsize < 4:  # A narrow type rounds by more.
        tolerance = max(tolerance, 4 * float(np.spacing(old.dtype.type(1))))
    old, new = _widened(old), _widened(new)
    finite = np.isfinite(old) & np.isfinite(new)
    if not np.array_equal(old[~finite], new[~finite], equal_nan=True):
        return 0.0, "has NaN or infinity in other places"
    gaps = np.abs(old[finite] - new[finite])
    largest = float(gaps.max(initial=0))
    beyond = gaps[gaps > tolerance * (np.abs(old[finite]) + scale)]
    if beyond.size == 0:
        return largest, ""
    is_noise = beyond.max() <= _NOISE_PER_TOLERANCE * tolerance
    return largest, _NOISE if is_noise else f"differs by {largest:.3g}"


def _is_inexact(array: Any) -> bool:
    import tensorflow as tf

    if array is None or array.dtype.kind in "OSU":
        return False
    dtype = tf.as_dtype(array.dtype)
    return bool(dtype.is_floating or dtype.is_complex)


def _widened(array: Any) -> Any:
    return array.ravel() if array.dtype.itemsize >= 4 else array.ravel().astype("float32")


def _is_all_nan(array: Any) -> bool:
    import numpy as np

    return _is_inexact(array) and array.size > 0 and bool(np.isnan(_widened(array)).all())


def _typical_size(array: Any) -> float:
    """The median magnitude, which one huge element cannot raise."""
    import numpy as np

    if not _is_inexact(array):
        return 0.0
    sizes = np.abs(_widened(array))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    return float(np.median(sizes)) if sizes.size else 0.0
