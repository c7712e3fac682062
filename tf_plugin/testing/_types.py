"""Checks which types a nested value holds."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import NoneType
from typing import Any

_TEXT = (str, bytes, bytearray)


def contains_only_types(value_or_spec: object, types: type | Iterable[type | None]) -> bool:
    """Whether a value and all that it holds, containers included, are instances of `types`.

    It looks inside sequences and the values of mappings. A `tf.TypeSpec` also counts as the
    type that it describes. Text does not count as a `Sequence`.
    """
    import tensorflow as tf

    allowed = _as_classes(types)
    return all(
        _is_one_of(part, allowed)
        or (isinstance(part, tf.TypeSpec) and issubclass(part.value_type, allowed))
        for _, part in walk(value_or_spec)
    )


def check_result_types(first: object, second: object) -> None:
    """Raises a TypeError that says which of the two cannot be compared."""
    faults = {"first": _fault_in(first), "second": _fault_in(second)}
    at_fault = [which for which, fault in faults.items() if fault]
    if not at_fault:
        return
    who = "both results have" if len(at_fault) == 2 else f"the {at_fault[0]} result has"
    details = "; ".join(f"the {which} {faults[which]}" for which in at_fault)
    raise TypeError(
        f"{who} a type that cannot be compared: {details}. Their types are "
        f"{type_name(first)} and {type_name(second)}. A result may hold only tensors "
        "(ragged and sparse too), sequences, mappings and None"
    )


def tensor_types() -> tuple[type, ...]:
    import tensorflow as tf

    return (tf.Tensor, tf.RaggedTensor, tf.SparseTensor)


def type_name(value: object) -> str:
    if value is None:
        return "None"
    return next((t for t in tensor_types() if isinstance(value, t)), value.__class__).__name__


def children(value: Any) -> dict[str, Any] | None:
    """What a container holds, by the text that selects it. None for anything else."""
    if isinstance(value, Mapping):
        return {f"[{key!r}]": item for key, item in value.items()}
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return {f".{field}": item for field, item in zip(value._fields, value, strict=True)}
    if isinstance(value, Sequence) and not isinstance(value, _TEXT):
        return {f"[{index}]": item for index, item in enumerate(value)}
    return None


def walk(value: object, path: str = "") -> Iterator[tuple[str, Any]]:
    """The value and all that it holds, each with its path."""
    yield path, value
    for step, item in (children(value) or {}).items():
        yield from walk(item, path + step)


def _fault_in(result: object) -> str | None:
    allowed = (*tensor_types(), Sequence, Mapping, NoneType)
    for path, part in walk(result):
        if not _is_one_of(part, allowed):
            return f"holds {type_name(part)} at {path}" if path else f"is {type_name(part)}"
    return None


def _is_one_of(value: object, allowed: tuple[type, ...]) -> bool:
    if isinstance(value, _TEXT):
        return any(isinstance(value, kind) for kind in allowed if kind is not Sequence)
    return isinstance(value, allowed)


def _as_classes(types: type | Iterable[type | None]) -> tuple[type, ...]:
    several = isinstance(types, Iterable) and not isinstance(types, type | str)
    given: Any = types if several else [types]
    classes = tuple(NoneType if each is None else each for each in given)
    for each in classes:
        if not isinstance(each, type):
            raise TypeError(f"types must be a class or a collection of classes, not {each!r}")
    return classes
