"""Gives a row to each function that took much of the time."""

import collections
import dataclasses
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

from tf_plugin._profile.findings import ProfiledFunction, Repeat
from tf_plugin._profile.repeats import find_in
from tf_plugin._profile.watched import Watched
from tf_plugin._runtime.source_lines import as_line
from tf_plugin._text.errors import first_line

_MOST_FUNCTIONS = 10
_MOST_FORMS = 3  # of a retraced function, whose traces have other ops
_LEAST_SHARE_OF_HOTTEST = 0.02


class _Group(NamedTuple):
    graphs: list[Watched]
    calls: int
    seconds: float


def hot_functions(
    ran: Sequence[Watched], setups: Mapping[Watched, float], notes: list[str]
) -> list[ProfiledFunction]:
    """The largest saving comes first. All traces of a retraced function share a row."""
    ranked = _ranked(ran, setups, lambda g: g.origin if g.origin and g.origin.is_retraced else g)
    hot = _hottest(ranked, _MOST_FUNCTIONS)
    functions = []
    for group in hot:
        forms = _hottest(_ranked(group.graphs, setups, lambda graph: graph.ops), _MOST_FORMS)
        try:
            functions.append(_profiled(group, forms, notes))
        except Exception as error:  # The script has run, and the rest of its profile stands.
            notes.append(f"{group.graphs[0].name} could not be analysed ({first_line(error)}).")
    if cold := ranked[len(hot) :]:
        notes.append(
            f"Graphs that took too little time to look into: {len(cold):,}, with "
            f"{sum(each.seconds for each in cold):.2f} s in all."
        )
    return sorted(functions, key=lambda each: -each.calls * sum(r.ms for r in each.repeats))


def _ranked(
    graphs: Iterable[Watched], setups: Mapping[Watched, float], key: Callable[[Watched], Hashable]
) -> list[_Group]:
    def grouped(members: list[Watched]) -> _Group:
        seconds = sum(
            each.calls * (each.steady_seconds() or each.first_seconds - setups[each])
            for each in members
        ) or min(each.first_seconds for each in members)
        return _Group(members, sum(each.calls for each in members), seconds)

    by_key = collections.defaultdict(list)
    for each in graphs:
        by_key[key(each)].append(each)
    return sorted(map(grouped, by_key.values()), key=lambda each: -each.seconds)


def _hottest(ranked: list[_Group], most: int) -> list[_Group]:
    return [g for g in ranked[:most] if g.seconds >= _LEAST_SHARE_OF_HOTTEST * ranked[0].seconds]


def _profiled(group: _Group, forms: list[_Group], notes: list[str]) -> ProfiledFunction:
    """Its `forms` stand for all of the function, each by the time that it took."""
    ms, looked_into = 1000 * group.seconds / group.calls, sum(each.seconds for each in forms)
    chosen = [max(form.graphs, key=lambda g: (bool(g.traces), g.total_seconds)) for form in forms]
    repeats: dict[Hashable, Repeat] = {}
    saved, findings = 0.0, []
    for form, graph in zip(forms, chosen, strict=True):
        form_ms, weight = 1000 * form.seconds / form.calls, form.seconds / looked_into
        findings.append(found := find_in(graph, form_ms, notes))
        saved += weight * found.saved
        for each in found.repeats:
            known = repeats.get(each._key, dataclasses.replace(each, ms=0.0))
            more = ms * weight * each.ms / form_ms
            repeats[each._key] = dataclasses.replace(known, ms=known.ms + more)
    return ProfiledFunction(
        chosen[0].name,
        chosen[0].caller and as_line(chosen[0].caller),
        group.calls,
        ms,
        ms * (1 - saved),
        findings[0].prediction if len(group.graphs) == 1 else "estimated",
        findings[0].mode,
        tuple(sorted(repeats.values(), key=lambda each: -each.ms)),
    )
