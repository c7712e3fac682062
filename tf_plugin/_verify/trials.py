"""Chooses the inputs of one check: the user's first, and invented ones in the gaps."""

import pickle
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tf_plugin._text.terminal import some_of
from tf_plugin._verify.calls import Arrays, Description
from tf_plugin._verify.given import Given, Parameter, Reading, Taker
from tf_plugin._verify.invented import BATCHES, STYLES, Style, extremes, invent, rows_of, variations

_MOST_NAMES = 3
_MOST_WIDTHS = 4


class Trial(NamedTuple):
    inputs: Arrays
    is_given: bool  # Nothing of it is invented.
    is_variation: bool = False
    misfit: str = ""  # the error to raise if the original refuses it
    is_padded: bool = False  # See Reading.

    @property
    def is_empty(self) -> bool:
        return self.is_variation and any(arrays[0].size == 0 for arrays in self.inputs.values())

    def __str__(self) -> str:
        if self.is_given:
            return "the given inputs" if self.inputs else "a call"
        shapes = [f"{key} {arrays[0].shape}" for key, arrays in self.inputs.items()]
        return f"invented inputs ({', '.join(some_of(shapes, _MOST_NAMES))})"


class Trials:
    """The description has the specs of the graph, for inputs that declare no shape."""

    def __init__(self, given: Given, taker: Taker, description: Description) -> None:
        self._given, specs = given, description.inputs
        # Keras traces a recurrent layer for inputs of any width, though only one fits.
        wide = [STYLES[0]._replace(width=each) for each in description.widths[:_MOST_WIDTHS]]
        self._styles = [STYLES[0], *wide, *STYLES[1:]]
        self.parameters = [_completed(each, specs.get(each.key)) for each in taker.parameters]
        self._readings = given.readings(taker._replace(parameters=self.parameters))
        self._bases: list[tuple[Reading, Style]] = []
        # The user has chosen inputs for it, so invented ones cannot stand in.
        self.is_bound = any(each.is_binding for each in self._readings)

    def advice(self, what: str) -> str:
        if self._given.source:
            return f"add {what} to {self._given.source}"
        return f"supply {what} with --inputs FILE (inputs= in Python)"

    def run(self, accepts: Callable[[Trial], bool], thorough: bool) -> None:
        """Offers trials to `accepts`. Unless `thorough`, one invented input is enough."""
        offered: set[bytes] = set()

        def offer(reading: Reading, style: Style, is_variation: bool = False) -> bool:
            trial = self._trial(reading, style, is_variation)
            if (key := pickle.dumps(trial.inputs)) in offered:
                return False
            offered.add(key)
            return accepts(trial)

        def first_accepted(readings: Sequence[Reading]) -> list[tuple[Reading, Style]]:
            found = [
                (each, next((s for s in self._styles if offer(each, s)), None)) for each in readings
            ]
            return [(reading, style) for reading, style in found if style is not None][:1]

        bases = first_accepted(self._readings)
        if thorough if bases else not self.is_bound:
            bases += first_accepted([Reading({})])
        self._bases = bases
        for reading, style in bases if thorough else ():
            for rows in BATCHES:
                offer(reading, style._replace(rows=rows), is_variation=True)
            for varied in variations(style):
                offer(reading, varied, is_variation=True)

    def extremes(self) -> list[Trial]:
        """They are tried only at need: a model that takes an integer for a size would swell."""
        styles = (each for _, style in self._bases[-1:] for each in extremes(style))
        return [self._trial(Reading({}), each, is_variation=True) for each in styles]

    def _trial(self, reading: Reading, style: Style, is_variation: bool) -> Trial:
        inputs = {}
        for each in self.parameters:
            arrays = reading.inputs.get(each.key)
            if arrays is None:
                arrays = invent(each.spec, style, each.key, each.features)
            elif len(arrays) == 1:
                arrays = [rows_of(arrays[0], each.spec, style.rows)]
            inputs[each.key] = arrays
        is_given = not is_variation and inputs.keys() == reading.inputs.keys()
        misfit = "" if is_variation else reading.misfit
        return Trial(inputs, is_given, is_variation, misfit, reading.is_padded)


def _completed(parameter: Parameter, in_graph: Any) -> Parameter:
    import tensorflow as tf

    spec = parameter.spec
    if in_graph is not None and isinstance(spec, tf.TensorSpec) and spec.shape.rank is None:
        return parameter._replace(spec=in_graph, takes_any_shape=True)
    return parameter._replace(spec=spec or in_graph)
