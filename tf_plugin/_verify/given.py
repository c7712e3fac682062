"""Fits the user's inputs to the parameters of a signature or a function."""

import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from tf_plugin._text.terminal import some_of
from tf_plugin._verify.code import Feature
from tf_plugin._verify.input_files import ONLY_INPUT, InputFile, read_inputs

Inputs = str | os.PathLike[str] | Mapping[str, Any] | None

_DEFAULT_SIGNATURE = "serving_default"
_MOST_NAMES = 20


class Parameter(NamedTuple):
    name: str
    spec: Any
    features: Sequence[Feature] = ()  # if it holds examples


class Given:
    """A value named `x` feeds every input of that name, and `signature/x` only one."""

    def __init__(self, inputs: Inputs) -> None:
        if isinstance(inputs, str | os.PathLike):
            self._source = os.fsdecode(inputs)
            self._file = read_inputs(self._source)
        elif isinstance(inputs, Mapping | None):
            self._source, self._file = "`inputs`", InputFile(dict(inputs or {}))
        else:
            raise TypeError(
                "inputs must be a path, or a mapping from names to values, "
                f"not {type(inputs).__name__}"
            )
        self._unused = set(self._file.values)
        self._signature = self._file.signature
        self._model_parses_examples = False
        self._has_unused_records = bool(self._file.records)

    def check_names(
        self, signatures: Mapping[str, Sequence[Parameter]], others: Iterable[tuple[str, str]]
    ) -> None:
        """Refuses what cannot fit, before anything runs. `others` has functions' inputs."""
        names = {key: [each.name for each in value] for key, value in signatures.items()}
        self._model_parses_examples = any(p.features for each in signatures.values() for p in each)
        if self._signature == "" and _DEFAULT_SIGNATURE in names:
            self._signature = _DEFAULT_SIGNATURE
        if self._signature:
            if self._signature not in names:
                raise ValueError(
                    f"{self._source} is for signature {self._signature}, but the model's are: "
                    f"{_listed(names)}"
                )
            names, others = {self._signature: names[self._signature]}, ()
        pairs = [*((key, name) for key in names for name in names[key]), *others]
        known = {text for owner, name in pairs for text in (name, f"{owner}/{name}")} - {ONLY_INPUT}
        known |= {ONLY_INPUT} if any(len(each) == 1 for each in names.values()) else set()
        if unknown := [str(name) for name in self._file.values if name not in known]:
            takes = [f"{key} takes {_listed(names[key])}" for key in names][:_MOST_NAMES]
            functions = f"its functions take {_listed({name for _, name in pairs if name})}"
            problem = (
                "does not name its values"
                if unknown == [ONLY_INPUT]
                else f"has values that are no input of the model: {_listed(unknown)}"
            )
            raise ValueError(f"{self._source} {problem}; {'; '.join(takes) or functions}")

    def unused(self) -> str | None:
        """What no check has taken so far."""
        if self._unused:
            return (
                f"the values {_listed(self._unused)} of {self._source} fit the dtype and shape "
                "of no input that was checked"
            )
        if self._has_unused_records:
            return (
                f"{self._source} holds records, but nothing that was checked parses examples or "
                "has a single input for strings"
            )
        return None

    def readings(
        self, owner: str, parameters: Sequence[Parameter], is_signature: bool
    ) -> tuple[list[list[Any]], bool]:
        """Lists of values, with None where none is given, and whether `owner` must accept one."""
        if self._file.records:
            parses = any(each.features for each in parameters)
            binding = is_signature and (parses or not self._model_parses_examples)
            options = self._batches(parameters)
        else:
            binding = is_signature and self._signature in (None, "", owner)
            options = [self._named(owner, each, len(parameters), binding) for each in parameters]
        count = max(map(len, options), default=0)
        readings = [
            [each[min(i, len(each) - 1)] if each else None for each in options]
            for i in range(count)
        ]
        return readings, binding and bool(readings)

    def _batches(self, parameters: Sequence[Parameter]) -> list[list[Any]]:
        import numpy as np
        import tensorflow as tf

        strings = [p for p in parameters if getattr(p.spec, "dtype", None) == tf.string]
        takers = [p for p in strings if p.features] or (strings if len(strings) == 1 else [])
        records, options = self._file.records, []
        for parameter in parameters:
            batches = []
            if any(parameter is p for p in takers) and isinstance(parameter.spec, tf.TensorSpec):
                self._has_unused_records = False
                shape = [None] if parameter.spec.shape.rank is None else list(parameter.spec.shape)
                if None in shape:
                    shape[shape.index(None)] = len(records)
                shape = [size or 1 for size in shape]
                size, endless = int(np.prod(np.array(shape))), itertools.cycle(records)
                for _ in range(0, len(records), size):
                    batches.append(tf.reshape(list(itertools.islice(endless, size)), shape))
            options.append(batches)
        return options

    def _named(self, owner: str, parameter: Parameter, count: int, binding: bool) -> list[Any]:
        keys = [f"{owner}/{parameter.name}", parameter.name] if parameter.name else []
        keys += [ONLY_INPUT] if count == 1 else []
        keys = [key for key in keys if key in self._file.values]
        if not keys:
            return []
        value = _as_value(self._file.values[keys[0]])
        if tensors := _fitted(value, parameter):
            self._unused -= set(keys)
        elif binding:
            spec = parameter.spec
            advice = f", or name it SIGNATURE/{parameter.name} for another signature"
            raise ValueError(
                f"{keys[0] or 'the value'} of {self._source} is "
                f"{getattr(value.dtype, 'name', value.dtype)} {value.shape}, but {owner} takes "
                f"{spec.dtype.name} {spec.shape}: change it"
                + (advice if self._signature is None else "")
            )
        return tensors


def _listed(names: Iterable[str]) -> str:
    return ", ".join(some_of(sorted(names), _MOST_NAMES)) or "none"


def _as_value(value: Any) -> Any:
    """An array, unless it is a ragged or a sparse tensor."""
    import numpy as np
    import tensorflow as tf

    if isinstance(value, np.ndarray | tf.RaggedTensor | tf.SparseTensor):
        return value
    if tf.is_tensor(value):
        return np.asarray(value.numpy(), object if value.dtype == tf.string else None)
    # NumPy's own type for bytes would drop the NULs at their end.
    items = np.array(value, object)
    is_numeric = all(
        isinstance(item, int | float | complex | np.number | np.bool_) for item in items.flat
    )
    return np.array(value) if is_numeric else items


def _fitted(value: Any, parameter: Parameter) -> list[Any]:
    """Each tensor that `value` could stand for."""
    import numpy as np
    import tensorflow as tf

    spec = parameter.spec
    if not isinstance(value, np.ndarray):
        return [value] if spec.is_compatible_with(value) else []
    if not isinstance(spec, tf.TensorSpec) or not spec.shape.is_compatible_with(value.shape):
        return []
    if spec.dtype == tf.string:
        if value.dtype.kind == "S":
            return [
                tf.reshape(tf.constant(strings, tf.string), value.shape)
                for strings in _with_nuls(value, bool(parameter.features))
            ]
        is_text = all(isinstance(item, str | bytes) for item in value.flat)
        return [tf.constant(value, tf.string)] if is_text else []
    if value.dtype.kind in "OSU" or not (spec.dtype.is_numeric or spec.dtype.is_bool):
        return []
    if spec.dtype.is_integer:
        fits = (
            value.dtype.kind in "biu" and (value.astype(spec.dtype.as_numpy_dtype) == value).all()
        )
    else:
        wide = np.float64 if spec.dtype.is_floating else spec.dtype.as_numpy_dtype
        fits = np.can_cast(value.dtype, wide, "same_kind")
    return [tf.constant(value.astype(spec.dtype.as_numpy_dtype))] if fits else []


def _with_nuls(array: Any, holds_examples: bool) -> list[list[bytes]]:
    """NumPy pads bytes with NULs to one width, and cannot tell those from their own."""
    width, data = array.dtype.itemsize, array.tobytes()
    padded = [data[i * width : (i + 1) * width] for i in range(array.size)]
    if holds_examples:
        return [[_whole_message(each) for each in padded]]
    stripped = [each.rstrip(b"\0") for each in padded]
    return [padded] if padded == stripped else [stripped, padded]


def _whole_message(padded: bytes) -> bytes:
    """A proto says how long its fields are."""
    from google.protobuf import empty_pb2, message

    for size in range(len(padded.rstrip(b"\0")), len(padded)):
        try:
            empty_pb2.Empty.FromString(padded[:size])
            return padded[:size]
        except message.DecodeError:
            continue
    return padded
