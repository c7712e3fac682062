"""Chooses the inputs of one check: the user's first, and invented ones in the gaps."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from tf_plugin._verify.code import Feature
from tf_plugin._verify.given import Given, Parameter
from tf_plugin._verify.invented import SMALLEST, STYLES, Style, invent, variations


class Trial(NamedTuple):
    inputs: list[Any]
    style: Style | None  # None if nothing was invented
    is_variation: bool = False


def parameters_of(named: Iterable[tuple[str, Any]], features: Sequence[Feature]) -> list[Parameter]:
    """A feature goes by the position of its tensor, and some parameters have several."""
    import tensorflow as tf

    parameters, position = [], 0
    for name, spec in named:
        positions = range(position, position + len(tf.nest.flatten(spec, expand_composites=True)))
        own = [each for each in features if each.input < 0 or each.input in positions]
        is_string = getattr(spec, "dtype", None) == tf.string
        parameters.append(Parameter(name, spec, own if is_string else []))
        position = positions.stop
    return parameters


class Trials:
    def __init__(
        self, given: Given, owner: str, parameters: Sequence[Parameter], is_signature: bool
    ) -> None:
        self._owner = owner
        self._parameters = parameters
        self._readings, self._binding = given.readings(owner, parameters, is_signature)

    def run(self, accepts: Callable[[Trial], bool], thorough: bool, cheap: bool = False) -> None:
        """Offers trials to `accepts`. Unless `thorough`, one invented input is enough."""
        styles = (SMALLEST, *STYLES) if cheap else STYLES
        accepted = False
        for reading in self._readings[: 1 if cheap else None]:
            accepted |= self._complete(reading, styles, accepts, thorough and not accepted)
        if not self._readings or (thorough if accepted else not self._binding):
            self._complete([None] * len(self._parameters), styles, accepts, thorough)

    def _complete(
        self,
        reading: list[Any],
        styles: Sequence[Style],
        accepts: Callable[[Trial], bool],
        thorough: bool,
    ) -> bool:
        if all(value is not None for value in reading):
            return accepts(Trial(reading, None))
        for style in styles:
            if accepts(Trial(self._filled(reading, style), style)):
                for varied in variations(style) if thorough else ():
                    accepts(Trial(self._filled(reading, varied), varied, is_variation=True))
                return True
        return False

    def _filled(self, reading: list[Any], style: Style) -> list[Any]:
        return [
            invent(each.spec, style, f"{self._owner}/{i}", each.features)
            if value is None
            else value
            for i, (each, value) in enumerate(zip(self._parameters, reading, strict=True))
        ]
