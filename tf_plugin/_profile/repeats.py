"""Works out what one watched graph repeats, and what that costs."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from tf_plugin._profile.copies import FunctionCopy, SessionCopy
from tf_plugin._profile.findings import Repeat
from tf_plugin._profile.measure import Measured, measure
from tf_plugin._profile.shares import Share, shares_of
from tf_plugin._profile.watched import Watched
from tf_plugin._report.remedies import ENABLE, cache_mb_for, remedy_of, words_for
from tf_plugin._runtime import dry_run
from tf_plugin._runtime.dry_run import Savings, Work
from tf_plugin._runtime.source_lines import SourceLine, lines_of

# Of one call.
_LEAST_SHARE = 0.02
_LEAST_SHARE_BY_MEASURE_ALONE = 0.06
_MOST_MS_TO_CALL_AGAIN = 5000
_NEEDS_FIXED_WEIGHTS = ("weights", "scales")


class Found(NamedTuple):
    repeats: tuple[Repeat, ...] = ()
    saved: float = 0.0  # the share of a call that the plugin takes out
    prediction: str = "estimated"
    mode: str = "graph"


def find_in(watched: Watched, ms: float, notes: list[str]) -> Found:
    """`ms` is the time of a call."""
    if watched.is_compiled:
        return Found(prediction="measured", mode="xla")
    if (copy := watched.copy or watched.new_copy()) is None:
        raise ValueError("the program dropped it, and it was too large to keep")
    savings = copy.savings()
    if savings.work and not watched.traces:
        notes.append(f"The ops of {watched.name} were not timed, so what it repeats is left out.")
    inputs = dict(zip(copy.input_names, watched.inputs() or (), strict=False))
    shares = _removable(watched, savings, shares_of(watched, savings, inputs, ms / 1000), notes)
    live = [each for each in shares if _is_live(each.work)]
    edits = [each for each in shares if not (_is_live(each.work) or each.work.reason)]
    measured = _measured(watched, savings, live, ms)
    notes += [
        _note_on(each.work, _lines(each.work, copy, watched))
        for each in shares
        if each.size >= _LEAST_SHARE and (each.work.reason or not (each.is_sure or measured))
    ]
    live = _confirmed(live, measured)
    cache_mb = cache_mb_for((measured and measured.cached_bytes) or savings.cached_bytes)
    shown = [each for each in live if each.size >= _LEAST_SHARE / len(live)]
    shown += [each for each in edits if each.size >= _LEAST_SHARE]
    repeats = (
        Repeat(
            work.kind,
            size * ms,
            remedy_of(work, cache_mb),
            _lines(work, copy, watched),
            work.scope,
            work.ops,
        )
        for work, size, _ in sorted(shown, key=lambda each: -each.size)
    )
    return Found(
        _joined(repeats),
        sum(each.size for each in live),
        "measured" if measured else "estimated",
        "partly xla" if any(map(dry_run.is_compiled, copy.definitions)) else "graph",
    )


def _removable(
    watched: Watched, savings: Savings, shares: list[Share], notes: list[str]
) -> list[Share]:
    """Leaves out what its remedy would not take out of this very program."""
    shares = [each for each in shares if each.size > 0]
    if watched.had_plugin:
        notes.append(f"{watched.name} ran with the plugin on, so its time is what is left.")
        shares = [each for each in shares if each.work.kind == "weights" or not _is_live(each.work)]
    # The cache already knows which variables the function writes itself.
    if watched.weights.between_calls or (watched.weights.over_time and not savings.has_effects):
        if sum(each.size for each in shares if each.work.kind == "weights") >= _LEAST_SHARE:
            notes.append(
                f"Work on weights alone in {watched.name} is not counted, since its variables "
                "may change from call to call."
            )
        shares = [each for each in shares if each.work.kind not in _NEEDS_FIXED_WEIGHTS]
    return shares


def _measured(watched: Watched, savings: Savings, live: list[Share], ms: float) -> Measured | None:
    function, inputs = watched.owner(), watched.inputs()
    if function is None or inputs is None or savings.has_effects or watched.had_plugin:
        return None
    if not live or ms > _MOST_MS_TO_CALL_AGAIN:
        return None
    cache = any(each.work.kind == "weights" for each in live)
    # The least, since a shorter call leaves more of Python in the processor's caches.
    matching = min(filter(None, watched.matching_seconds), default=0.0)
    return measure(function, inputs, cache, matching)


def _confirmed(live: list[Share], measured: Measured | None) -> list[Share]:
    """What `enable()` takes out, if that is worth saying. A measurement overrules the estimates.

    Ops' times leave out what the executor spends on them, which is much for many small ones.
    """
    sure = [each for each in live if each.is_sure]
    estimate = sum(each.size for each in sure)
    if measured is None:
        return sure if estimate >= _LEAST_SHARE else []
    saved = 1 - measured.ratio
    if saved < (_LEAST_SHARE if estimate >= _LEAST_SHARE else _LEAST_SHARE_BY_MEASURE_ALONE):
        return []
    unsure = [each for each in live if not each.is_sure]
    if unsure and saved - estimate >= _LEAST_SHARE_BY_MEASURE_ALONE:
        return sure + _scaled(unsure, saved - estimate)
    return _scaled(sure, saved)


def _scaled(shares: list[Share], total: float) -> list[Share]:
    now = sum(each.size for each in shares)
    return [each._replace(size=each.size * total / now) for each in shares]


def _is_live(work: Work) -> bool:
    return remedy_of(work, 0).startswith(ENABLE)


def _lines(
    work: Work, copy: FunctionCopy | SessionCopy, watched: Watched
) -> tuple[SourceLine, ...]:
    """Those of the work, and of the tile, slice or join that makes it needless."""
    lines = lines_of(copy.stacks, work.nodes, work.twins, watched.caller)
    lines += [each for each in lines_of(copy.stacks, work.sources[:1], ()) if each not in lines]
    return tuple(sorted(lines, key=lambda each: (each.file, each.line)))


def _note_on(work: Work, lines: Iterable[SourceLine]) -> str:
    where = " and ".join(map(str, dict.fromkeys(lines))) or work.scope
    if work.reason:
        return (
            f"Work at {where} looks repeated, but the plugin keeps it apart, since "
            f"{work.explanation}."
        )
    return (
        f"At {where} the plugin would spare {words_for(work.kind)}. That is not counted, since "
        "the rows were not seen."
    )


def _joined(repeats: Iterable[Repeat]) -> tuple[Repeat, ...]:
    """One for each pair of lines, however many parts of the graph it made."""
    joined: dict[Any, Repeat] = {}
    for each in repeats:
        key = each._key
        joined[key] = joined[key]._plus(each) if key in joined else each
    return tuple(sorted(joined.values(), key=lambda each: -each.ms))
