"""Measures a model and its rewrites, each in fresh processes."""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import astuple
from multiprocessing.connection import wait
from typing import Any, NamedTuple

from tf_plugin._loader import native
from tf_plugin._models.scratch import Scratch
from tf_plugin._models.signals import run_guarded
from tf_plugin._rewrite.result import ServingCosts
from tf_plugin._rewrite.serving_costs import costs_of
from tf_plugin._verify.calls import Arrays, Call
from tf_plugin._verify.children import LONGEST_WAIT, Child, Failure
from tf_plugin._verify.invented import CannotInventError
from tf_plugin._verify.models import read_models
from tf_plugin._verify.pair import OutOfTimeError, Pair, UnusableError
from tf_plugin._verify.parts import OUTPUTS, Part, parts_of
from tf_plugin._verify.plan import Plan
from tf_plugin._verify.trials import Trial, Trials
from tf_plugin._verify.worker import Worker

_ROUNDS = 3
_MOST_REQUESTS = 8


class CannotMeasureError(Exception):
    pass


class Workload(NamedTuple):
    """What to call, and with what."""

    tags: list[str]
    signature: str  # empty for `outputs`
    outputs: list[str]
    requests: list[Arrays]
    parsed: list[str]  # the inputs that hold Examples


class Served(NamedTuple):
    file: str
    has_plugin: bool = False


def measure_both(
    before: str, after: str, plan: Plan, scratch: Scratch, progress: Callable[[str], None]
) -> tuple[ServingCosts, ServingCosts]:
    workload = workload_of(before, after, plan, scratch)
    old, new = (
        ServingCosts(*map(statistics.median, zip(*map(astuple, rounds), strict=True)))
        for rounds in measure([Served(before), Served(after)], workload, plan, progress)
    )
    return old, new


def measure(
    models: Sequence[Served], workload: Workload, plan: Plan, progress: Callable[[str], None]
) -> list[list[ServingCosts]]:
    """For each model, its costs in each round. They take turns."""
    costs: list[list[ServingCosts]] = [[] for _ in models]
    for count in range(1, _ROUNDS + 1):
        progress(f"Measuring, round {count} of {_ROUNDS}")
        for model, rounds in zip(models, costs, strict=True):
            rounds.append(ServingCosts(*_costs(model, workload, plan.criteria.check_timeout)))
    return costs


def workload_of(
    before: str, after: str, plan: Plan, scratch: Scratch, may_invent: bool = True
) -> Workload:
    """For the default signature, or else the first. Unless inputs may be invented, it is the first
    for which the user has given them all.
    """
    pairs, _ = read_models(before, after, plan, scratch)
    models = min(pairs, key=lambda each: each.before.meta_graph.meta_info_def.tags != ["serve"])
    parts = parts_of(models, plan.interface._replace(feeds=[], signatures_only=True))
    plan.given.check_names([part.taker for part in parts])
    served = [part for part in parts if part.ways and not part.is_in_python]
    if not served:
        raise CannotMeasureError("the model has no signature")
    served.sort(key=lambda each: each.owners[0] != native().DEFAULT_SIGNATURE)
    pair = Pair(models.both, plan.criteria, time.monotonic() + plan.criteria.timeout)

    def choose() -> tuple[Part, list[Arrays]]:
        for part in served:
            if requests := _requests_for(part, pair, plan, may_invent):
                return part, requests
        names = ", ".join(each.key for each in served[0].taker.parameters) or "nothing"
        raise CannotMeasureError(
            f"{plan.given.source} has no whole request: {served[0].owners[0]} takes {names}"
        )

    part, requests = run_guarded(choose, clean_up=pair.close)
    return Workload(
        list(models.before.meta_graph.meta_info_def.tags),
        "" if part.owners == (OUTPUTS,) else part.owners[0],
        plan.interface.outputs,
        requests,
        [each.key for each in part.taker.parameters if each.features],
    )


def _requests_for(part: Part, pair: Pair, plan: Plan, may_invent: bool) -> list[Arrays]:
    """Some that the original takes, from all over the user's file."""
    entry, offered, accepted, refusals = part.ways[0].entry, [], [], []

    def accepts(trial: Trial) -> bool:
        outcome, _ = pair.run([Call(entry, writes=False, twice=False), None], trial.inputs)
        if isinstance(outcome, Failure):
            refusals.append(f"the original {outcome} on {trial}")
        else:
            accepted.append(trial.inputs)
        return bool(accepted)

    def collects(trial: Trial) -> bool:
        if trial.is_given:
            offered.append(trial)
        return trial.is_given

    try:
        description, _ = pair.ask([(Worker.describe, entry), None])
        trials = Trials(plan.given, part.taker, description)
        trials.run(collects, thorough=False)
        for is_padded in (False, True):  # One request must not count twice.
            chosen = [each for each in offered if each.is_padded == is_padded and not accepted]
            count = min(len(chosen), _MOST_REQUESTS)
            for index in range(count):
                accepts(chosen[index * len(chosen) // count])
        if may_invent and not offered:
            trials.run(lambda trial: bool(accepted) or accepts(trial), thorough=False)
    except UnusableError as error:
        raise CannotMeasureError(f"the original {error.in_original}") from None
    except (CannotInventError, OutOfTimeError) as error:
        raise CannotMeasureError(str(error)) from None
    if refusals and not accepted:
        advice = "" if trials.is_bound else f": {trials.advice('real inputs')}"
        raise CannotMeasureError(refusals[0] + advice)
    return accepted


def _costs(model: Served, workload: Workload, seconds: float) -> list[float]:
    child = Child(model.file)
    tags, signature, outputs, requests, _ = workload

    def work() -> Any:
        child.send(costs_of, tags, signature, outputs, requests, model.has_plugin)
        if not wait([child.fileno()], min(seconds, LONGEST_WAIT)):
            return Failure("hangs", f"in {seconds:g} s; see --check-timeout")
        return child.receive()

    if isinstance(costs := run_guarded(work, clean_up=child.close), Failure):
        raise CannotMeasureError(f"it {costs}")
    return list(costs)
