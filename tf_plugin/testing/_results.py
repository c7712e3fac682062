"""Compares two nested results."""

from collections.abc import Iterator, Mapping
from typing import Any

from tf_plugin.testing._tensors import (
    ATOL,
    RTOL,
    Tolerance,
    dense_parts,
    tensor_difference,
)
from tf_plugin.testing._types import check_result_types, children, type_name, walk

_LINES_SHOWN = 20


def assert_results_equal(
    first: object, second: object, *, rtol: float = RTOL, atol: float = ATOL
) -> None:
    """Fails unless two results agree in structure, field names, devices, dtypes, shapes and values.

    Floats may differ by `atol + rtol * abs(first)`, and NaN equals NaN. A scalar tensor in place
    of a whole result stands for any structure of tensors of its dtype that are filled with it.
    """
    __tracebackhide__ = True
    if found := differences(first, second, Tolerance(rtol, atol)):
        raise AssertionError(found[0] if len(found) == 1 else listing("the results differ", found))


def differences(first: Any, second: Any, tolerance: Tolerance) -> list[str]:
    check_result_types(first, second)
    if _is_scalar(first) and children(second):
        return list(_against_scalar(first, second, tolerance, scalar_is_first=True))
    if _is_scalar(second) and children(first):
        return list(_against_scalar(second, first, tolerance, scalar_is_first=False))
    return list(_differences_at("", first, second, tolerance))


def listing(headline: str, lines: list[str]) -> str:
    rest = [f"and {len(lines) - _LINES_SHOWN} more"] if len(lines) > _LINES_SHOWN else []
    return "\n  ".join([f"{headline}:", *lines[:_LINES_SHOWN], *rest])


def _differences_at(path: str, first: Any, second: Any, tolerance: Tolerance) -> Iterator[str]:
    if outer := _outer_difference(first, second):
        aspect, ours, theirs = outer
        place = f"at {path}" if path else "at the top level"
        yield f"the results differ in {aspect} {place}: the first {ours}, the second {theirs}"
    elif isinstance(first, Mapping):
        for key in first:
            yield from _differences_at(f"{path}[{key!r}]", first[key], second[key], tolerance)
    elif (items := children(first)) is not None:
        for (step, item), other in zip(items.items(), second, strict=True):
            yield from _differences_at(path + step, item, other, tolerance)
    elif first is not None and (difference := tensor_difference(first, second, tolerance)):
        yield f"at {path}: {difference}" if path else difference


def _outer_difference(first: Any, second: Any) -> tuple[str, str, str] | None:
    """What differs without looking inside, and what each of the two is like."""
    if _kind(first) != _kind(second):
        return "structure", f"is {_kind(first)}", f"is {_kind(second)}"
    if isinstance(first, Mapping):
        if set(first) != set(second):
            return "field names", f"has {list(first)}", f"has {list(second)}"
    elif children(first) is not None:
        ours, theirs = (list(getattr(each, "_fields", ())) for each in (first, second))
        if ours != theirs:
            return "field names", f"has {ours}", f"has {theirs}"
        if len(first) != len(second):
            return "structure", f"has length {len(first)}", f"has length {len(second)}"
    elif first is not None and _device(first) != _device(second):
        return "device", f"is on {_device(first)}", f"is on {_device(second)}"
    return None


def _kind(value: object) -> str:
    if isinstance(value, Mapping):
        return "a mapping"
    if isinstance(value, tuple):
        return "a named tuple" if hasattr(value, "_fields") else "a tuple"
    if isinstance(value, list):
        return "a list"
    return "None" if value is None else f"a {type_name(value)}"


def _device(tensor: Any) -> str:
    *_, elements = dense_parts(tensor).values()
    return str(elements.device)


def _is_scalar(value: Any) -> bool:
    import tensorflow as tf

    return isinstance(value, tf.Tensor) and value.shape.rank == 0


def _against_scalar(
    scalar: Any, structure: Any, tolerance: Tolerance, scalar_is_first: bool
) -> Iterator[str]:
    import tensorflow as tf

    leaves = [(path, part) for path, part in walk(structure) if not children(part)]
    for path, leaf in leaves:
        if leaf is None or children(leaf) is not None:
            what = "None" if leaf is None else "an empty container"
            yield f"at {path}: a scalar stands only for tensors, not for {what}"
            continue
        if isinstance(leaf, tf.SparseTensor):
            leaf = tf.sparse.to_dense(tf.sparse.reorder(leaf))
        *_, elements = dense_parts(leaf).values()
        filled = tf.broadcast_to(scalar, elements.shape)
        pair = (filled, elements) if scalar_is_first else (elements, filled)
        if difference := tensor_difference(*pair, tolerance):
            yield f"at {path}: {difference}"
