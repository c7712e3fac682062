"""Fits the user's inputs to the parameters of a signature or a function."""

import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from tf_plugin._text.terminal import some_of
from tf_plugin._verify.calls import Arrays
from tf_plugin._verify.code import Feature
from tf_plugin._verify.fitting import described, fitted, names_of_parts
from tf_plugin._verify.input_files import ONLY_INPUT, Request, read_inputs

Inputs = str | os.PathLike[str] | Mapping[str, Any] | None

_DEFAULT_SIGNATURE = "serving_default"
_MOST_NAMES = 20


class Parameter(NamedTuple):
    key: str  # among a call's inputs
    names: tuple[str, ...]  # by which the user can give it
    spec: Any
    features: Sequence[Feature] = ()  # if it holds examples
    takes_any_shape: bool = False


class Taker(NamedTuple):
    """A signature or a function."""

    owners: tuple[str, ...]  # the names by which the user can ask for it
    parameters: Sequence[Parameter]
    is_signature: bool
    is_served: bool  # It runs in a Session, which does not hold an input to its shape.

    def keys_for(self, parameter: Parameter) -> list[str]:
        """Under which a value may stand for it, the most specific first."""
        own = [f"{owner}/{name}" for owner in self.owners for name in parameter.names[:1]]
        return [*own, *parameter.names, *[ONLY_INPUT] * (len(self.parameters) == 1)]

    def all_keys(self) -> set[str]:
        return {
            name
            for each in self.parameters
            for key in self.keys_for(each)
            for name in (key, *names_of_parts(key, each.spec))
        }


class Reading(NamedTuple):
    """The user's values for one call. They may leave gaps."""

    inputs: Arrays
    is_binding: bool = False  # They are meant for it.
    misfit: str = ""  # of a shape, which is an error only if the model refuses it
    is_padded: bool = False  # It is the request before it again, with the NULs that end its bytes.


class Given:
    """A value named `x` feeds every input of that name, and `signature/x` only one."""

    def __init__(self, inputs: Inputs) -> None:
        self.source = "`inputs`" if inputs else ""
        self._requests: list[Request] = []
        self._records: list[bytes] = []
        if isinstance(inputs, str | os.PathLike):
            self.source = os.fsdecode(inputs)
            self._requests, self._records = read_inputs(self.source)
        elif isinstance(inputs, Mapping | None):
            self._requests = [Request(dict(inputs))] if inputs else []
        else:
            raise TypeError(
                "inputs must be a path, or a mapping from names to values, "
                f"not {type(inputs).__name__}"
            )
        self._used: set[str] = set()
        self._has_unused_records = bool(self._records)
        self._model_parses_examples = False

    @property
    def must_be_used(self) -> bool:
        return not any(each.may_hold_more for each in self._requests)

    def check_names(self, takers: Sequence[Taker]) -> None:
        """Refuses what cannot fit, before anything runs."""
        signatures = [each for each in takers if each.is_signature]
        known = {owner for each in signatures for owner in each.owners}
        self._model_parses_examples = any(p.features for s in signatures for p in s.parameters)
        default = _DEFAULT_SIGNATURE if _DEFAULT_SIGNATURE in known else None
        requests = [
            r._replace(signature=default) if r.signature == "" else r for r in self._requests
        ]
        self._requests = [each for each in requests if each.signature in (None, *known)]
        if requests and not self._requests:
            raise ValueError(
                f"{self.source} is for signature {requests[0].signature}, but the model's are: "
                f"{_listed(known)}"
            )
        for request in self._requests:
            asked = [each for each in takers if request.signature in (None, *each.owners)]
            unknown = set(map(str, request.values)).difference(*(t.all_keys() for t in asked))
            is_whole = any({p.key for p in t.parameters} <= request.values.keys() for t in asked)
            if unknown and not (request.may_hold_more and is_whole):
                problem = f"has values that are no input of the model: {_listed(unknown)}"
                problem = "does not name its values" if unknown == {ONLY_INPUT} else problem
                raise ValueError(f"{self.source} {problem}; {_what_they_take(asked)}")

    def unused(self) -> str:
        """What no check has taken so far."""
        if names := {name for each in self._requests for name in each.values} - self._used:
            return (
                f"the values {_listed(names)} of {self.source} fit the name, dtype and shape of "
                "no input that was checked"
            )
        if self._has_unused_records:
            return (
                f"{self.source} holds records, but nothing that was checked parses examples or "
                "has a single input for strings"
            )
        return ""

    def readings(self, taker: Taker) -> list[Reading]:
        if self._records:
            parses = any(each.features for each in taker.parameters)
            is_binding = taker.is_signature and (parses or not self._model_parses_examples)
            return _side_by_side(self._batches(taker.parameters), is_binding)
        own = [each for each in self._requests if each.signature in (None, *taker.owners)]
        is_binding = taker.is_signature and bool(own)
        requests = own or self._requests[:1]
        return [each for request in requests for each in self._read(request, taker, is_binding)]

    def _read(self, request: Request, taker: Taker, is_binding: bool) -> list[Reading]:
        options, misfit = {}, ""
        for parameter in taker.parameters:
            spec, values = parameter.spec, request.values
            found = {
                key: [n for n in (key, *names_of_parts(key, spec)) if n in values]
                for key in taker.keys_for(parameter)
            }
            if not (keys := [key for key in found if found[key]]):
                continue
            value = values[keys[0]] if keys[0] in values else {n: values[n] for n in found[keys[0]]}
            names, holds_examples = names_of_parts(keys[0], spec), bool(parameter.features)
            arrays = fitted(value, spec, names, holds_examples)
            if not arrays and is_binding:
                problem = (
                    f"{keys[0] or 'the value'} of {self.source} is {described(value)}, but "
                    f"{taker.owners[0]} takes {described(spec, names)}: change it"
                )
                if not request.is_for_a_server:
                    problem += f", or name it SIGNATURE/{parameter.key} for another signature"
                if request.is_for_a_server or parameter.takes_any_shape:
                    arrays = fitted(value, spec, names, holds_examples, any_shape=True)
                if not arrays:
                    raise ValueError(problem)
                if not taker.is_served:
                    return []
                misfit = misfit or problem
            if arrays:
                options[parameter.key] = arrays
                self._used.update(*found.values())
        readings = enumerate(_side_by_side(options, is_binding))
        return [each._replace(misfit=misfit, is_padded=index > 0) for index, each in readings]

    def _batches(self, parameters: Sequence[Parameter]) -> dict[str, list[list[Any]]]:
        import numpy as np
        import tensorflow as tf

        strings = [p for p in parameters if getattr(p.spec, "dtype", None) == tf.string]
        takers = [p for p in strings if p.features] or (strings if len(strings) == 1 else [])
        options = {}
        for each in (each for each in takers if isinstance(each.spec, tf.TensorSpec)):
            self._has_unused_records = False
            shape: list[Any] = [None] if each.spec.shape.rank is None else list(each.spec.shape)
            if None in shape:
                shape[shape.index(None)] = len(self._records)
            shape = [size or 1 for size in shape]
            size, endless = int(np.prod(np.array(shape))), itertools.cycle(self._records)
            options[each.key] = [
                [np.array(list(itertools.islice(endless, size)), object).reshape(shape)]
                for _ in range(0, len(self._records), size)
            ]
        return options


def _side_by_side(options: Mapping[str, list[list[Any]]], is_binding: bool) -> list[Reading]:
    """Each input takes its options in turn, and then stays at its last."""
    return [
        Reading({key: each[min(i, len(each) - 1)] for key, each in options.items()}, is_binding)
        for i in range(max(map(len, options.values()), default=0))
    ]


def _what_they_take(takers: Sequence[Taker]) -> str:
    takes = {
        each.owners[0]: _listed(name for p in each.parameters for name in p.names[:1])
        for each in reversed(takers)
        if each.is_signature
    }
    names = {name for each in takers for p in each.parameters for name in p.names}
    lines = [f"{owner} takes {takes[owner]}" for owner in sorted(takes)[:_MOST_NAMES]]
    return "; ".join(lines) or f"its functions take {_listed(names)}"


def _listed(names: Iterable[str]) -> str:
    return ", ".join(some_of(sorted(names), _MOST_NAMES)) or "none"
