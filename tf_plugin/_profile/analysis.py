"""Turns what the watcher saw into findings."""

import collections
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from tf_plugin._profile.eager_ops import EagerOps
from tf_plugin._profile.findings import ProfiledFunction, Retrace, RunTime
from tf_plugin._profile.hot_functions import hot_functions
from tf_plugin._profile.retraces import Origin
from tf_plugin._profile.watch import Watcher
from tf_plugin._profile.watched import Watched
from tf_plugin._runtime.source_lines import as_line

_LEAST_SHARE_RETRACING = 0.01
_LEAST_SHARE_OF_ONE_EAGER_OP = 0.2


class Analysis(NamedTuple):
    seconds: RunTime
    retraces: list[Retrace]
    functions: list[ProfiledFunction]
    notes: list[str]


def analyse(watcher: Watcher) -> Analysis:
    elapsed = watcher.clock.elapsed()
    ran = [each for each in watcher.watched if each.first_seconds]
    setups = _setup_seconds(ran)
    seconds = _split(watcher, elapsed, sum(setups.values()))
    by_origin: dict[Origin | None, float] = collections.defaultdict(float)
    for each in ran:
        by_origin[each.origin] += setups[each]
    origins = (each for each in watcher.origins.by_key.values() if each.is_retraced)
    retraces = [each.finding(by_origin[each]) for each in origins]
    retraces = [each for each in retraces if each.seconds >= _LEAST_SHARE_RETRACING * seconds.total]
    notes = _notes_on_eager_ops(watcher.eager, seconds)
    if watcher.problem:
        notes.append(f"Not all of the run could be watched ({watcher.problem}).")
    functions = hot_functions(ran, setups, notes)
    retraces.sort(key=lambda each: -each.seconds)
    return Analysis(seconds, retraces, functions, list(dict.fromkeys(notes)))


def _setup_seconds(ran: Sequence[Watched]) -> dict[Watched, float]:
    """What a first call takes to optimize or compile. Other traces of the function may tell."""
    setups = {
        each: max(0.0, each.first_seconds - steady)
        for each in ran
        if (steady := each.steady_seconds()) is not None
    }
    known = collections.defaultdict(list)
    for each, setup in setups.items():
        if each.origin is not None:
            known[each.origin].append(setup)
    for each in ran:
        if each not in setups:
            alike = known.get(each.origin) if each.origin else None
            guess = statistics.median(alike) if alike else each.first_seconds * each.is_compiled
            setups[each] = min(each.first_seconds, guess)
    return setups


def _split(watcher: Watcher, elapsed: float, setups: float) -> RunTime:
    clock = watcher.clock
    setups = min(setups, clock.seconds["graphs"])  # Calls on several threads overlap.
    rest = max(0.0, elapsed - sum(clock.seconds.values()) - clock.eager_seconds)
    tracing, graphs = clock.seconds["tracing"] + setups, clock.seconds["graphs"] - setups
    return RunTime(tracing, graphs, clock.eager_seconds, rest)


def _notes_on_eager_ops(eager: EagerOps, seconds: RunTime) -> list[str]:
    notes = []
    if heavy := list(filter(eager.is_heavy, eager.counts)):
        [(line, _)] = eager.heavy_lines.most_common(1)
        notes.append(
            "Heavy ops that ran eagerly, where no graph optimizer sees them: "
            f"{sum(eager.counts[op] for op in heavy):,}, in "
            f"{sum(eager.seconds[op] for op in heavy):.2f} s"
            + (f", most at {as_line(line)}." if line else ".")
        )
    notes += [
        f"The eager op {op} took {spent:.2f} s."
        for op, spent in eager.seconds.items()
        if op not in heavy and spent >= _LEAST_SHARE_OF_ONE_EAGER_OP * seconds.total
    ]
    return notes
