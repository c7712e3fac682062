"""Runs one part of two models on the same inputs, and judges the results."""

import functools
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tf_plugin._verify.arrays import NOISE, Difference, Results, differences, has_nan, has_no_number
from tf_plugin._verify.clock import Clock, EndlessError, Task
from tf_plugin._verify.code import Branch, Code
from tf_plugin._verify.findings import Verdict
from tf_plugin._verify.inputs import Trial, Trials
from tf_plugin._verify.invented import CannotInventError, Style, nudged
from tf_plugin._verify.jobs import first_line

_REPEATS_OF_A_MISMATCH = 3
# Noise of about the tolerance must be seen as noise, even in a few calls.
_NOISE_PER_TOLERANCE = 0.01
# How much more than a nudge of the inputs rounding may move a result.
_ROUNDING_PER_NUDGE = 30
# A loop may never end on an invented input, so one such call gets a share of the check's time.
_CALLS_PER_CHECK = 6
_RANDOM = "random results: the original's differ from run to run"


class Side(NamedTuple):
    # Each run starts from the variables and tables as they were saved.
    run: Callable[[list[Any]], Results]
    # Which of these branches none of these inputs reaches.
    unreached: Callable[[Sequence[Branch], list[list[Any]]], list[Branch]]
    restart: Callable[[], None]  # its random ops
    cancel: Callable[[], None] = lambda: None


class Pair(NamedTuple):
    before: Side
    after: Side
    code: Code
    outputs: Sequence[str] = ()  # the names of those results, in the order of the code's
    has_hidden_state: bool = False
    cheap: bool = False


@dataclass
class Judge:
    """What the checks of one verification share."""

    clock: Clock
    tolerance: float
    # On inputs of this style, one of these loops did not end.
    endless: set[tuple[Style, frozenset[tuple[str, str]]]] = field(default_factory=set)
    probed: set[tuple[str, str]] = field(default_factory=set)

    def check(self, pair: Pair, trials: Trials) -> Verdict:
        code = pair.code
        to_tell = [
            branch
            for branch in code.before.branches
            if branch.kind not in ("loop", "select")
            and not code.for_gradients
            and (branch.function, branch.node) not in self.probed
        ]
        evidence = _Evidence(self, pair)
        try:
            trials.run(evidence.add, thorough=bool(to_tell) or not code.is_same, cheap=pair.cheap)
        except CannotInventError as error:
            evidence.refusals.append(str(error))
        except _MismatchError as error:
            return Verdict("failed", str(error), evidence.largest)
        if not evidence.accepted:
            return Verdict("unchecked", evidence.refusals[0])
        self.probed |= {(branch.function, branch.node) for branch in to_tell}
        missed, hiding = self._unreached(pair, to_tell, evidence.accepted)
        doubts = [*evidence.doubts(), code.doubt()]
        doubts += [f"the code differs in a branch that no input reached: {each}" for each in hiding]
        if pair.has_hidden_state and not code.is_same:
            doubts.append("the code differs, and writes a resource that cannot be compared")
        doubt = next(filter(None, doubts), "")
        told = tuple(dict.fromkeys(map(str, missed)))
        return Verdict("unchecked" if doubt else "passed", doubt, evidence.largest, told)

    def _unreached(
        self, pair: Pair, to_tell: list[Branch], inputs: list[list[Any]]
    ) -> tuple[list[Branch], list[Branch]]:
        """All that were probed and missed, and those of them in which the models differ."""
        missed: list[Branch] = []
        hiding: list[Branch] = []
        for index, side in enumerate((pair.before, pair.after)):
            changed = pair.code.changed_branches(index)
            if (wanted := changed + (to_tell if index == 0 else [])) and not hiding:
                probe = Task(functools.partial(side.unreached, wanted, inputs), side.cancel)
                [found] = self.clock.run_all([probe])
                found = changed if isinstance(found, Exception) else found
                missed += found
                hiding += [branch for branch in found if branch in changed]
        return missed, hiding


class _MismatchError(Exception):
    pass


class _Evidence:
    """What the trials of one check have shown so far."""

    def __init__(self, judge: Judge, pair: Pair) -> None:
        self._judge = judge
        self._pair = pair
        self._patience = judge.clock.check_timeout / _CALLS_PER_CHECK
        self._doubts: list[str] = []
        self._always_nan: dict[str, bool] = {}
        self._values: dict[str, set[Any]] = {name: set() for name in pair.outputs}
        self.accepted: list[list[Any]] = []
        self.refusals: list[str] = []
        self.largest = 0.0

    def add(self, trial: Trial) -> bool:
        """Whether the original gave something to compare."""
        loops = self._pair.code.loops
        may_hang = trial.style is not None and bool(loops)
        endless = "the original does not end in time on invented inputs (--check-timeout)"
        if any(style == trial.style and those <= loops for style, those in self._judge.endless):
            return self._refused(endless)
        start = time.monotonic()
        tasks = [self._task(side, trial.inputs) for side in self._pair[:2]]
        old, new = self._judge.clock.run_all(tasks, self._patience if may_hang else math.inf)
        if isinstance(old, EndlessError):
            self._judge.endless |= {(trial.style, loops)} if trial.style else set()
            return self._refused(endless)
        if isinstance(old, Exception):
            if not isinstance(new, Exception) and not self._pair.code.is_same:
                self._doubts.append(
                    f"it takes an input that the original refuses ({first_line(old)})"
                )
            return self._refused(f"the original fails on the inputs ({first_line(old)})")
        self._patience = min(self._patience, 1 + 20 * (time.monotonic() - start))
        found = self._differences(old, new)
        self._note(old)
        is_empty, is_nan = not old, all(map(has_no_number, old.values()))
        del old, new
        if any(each.fault for each in found.values()):
            found = self._confirmed(trial)
        if not trial.is_variation:
            self.largest = max([self.largest, *(each.size for each in found.values())])
        if is_empty:
            return self._refused("it has no output or state")
        if is_nan:
            return self._refused("the original gives only NaN or infinity on the inputs")
        self.accepted.append(trial.inputs)
        return True

    def doubts(self) -> list[str]:
        code, doubts = self._pair.code, list(self._doubts)
        if code.is_same:
            return doubts
        unchanged = {n for i, n in enumerate(self._pair.outputs) if not code.differs_at(i)}
        for name in (name for name in self._always_nan if name not in unchanged):
            if self._always_nan[name]:
                doubts.append(f"the code differs, and {name} has NaN on every input")
            elif name in self._values and len(self._values[name]) < 2 and len(self.accepted) > 1:
                doubts.append(f"the code differs, and no input changes {name}")
        return doubts

    def _refused(self, reason: str) -> bool:
        self.refusals.append(reason)
        return False

    def _note(self, results: Results) -> None:
        for name, array in () if self._pair.code.is_same else results.items():
            hides = self._always_nan.get(name, True) and (has_nan(array) or has_no_number(array))
            self._always_nan[name] = hides
            if name in self._values and array.size > 0:
                flat = array.reshape(-1)
                self._values[name] |= {repr(flat[0]), repr(flat[(flat != flat[0]).argmax()])}

    def _task(self, side: Side, inputs: list[Any]) -> Task:
        return Task(functools.partial(side.run, inputs), side.cancel)

    def _differences(
        self, old: Results, new: Results | Exception, share: float = 1.0
    ) -> dict[str, Difference]:
        if isinstance(new, Exception):
            return {"it": Difference(0.0, f"fails ({first_line(new)})")}
        # A gradient that cancels to nothing is still rounded like the others.
        return differences(old, new, share * self._judge.tolerance, self._pair.code.for_gradients)

    def _afresh(self, side: Side, inputs: list[Any]) -> Results | Exception:
        def run() -> Results:
            if self._pair.code.draws or self._pair.code.writes:
                side.restart()
            return side.run(inputs)

        return self._judge.clock.run_all([Task(run, side.cancel)])[0]  # type: ignore[no-any-return]

    def _confirmed(self, trial: Trial) -> dict[str, Difference]:
        """Fails on what differs again from a fresh start, while the original stays the same."""
        pair, code = self._pair, self._pair.code
        old = self._afresh(pair.before, trial.inputs)
        if isinstance(old, Exception):
            self._doubts.append(_RANDOM)
            return {}
        found = self._differences(old, self._afresh(pair.after, trial.inputs))
        faults = {name: each for name, each in found.items() if each.fault}
        if not faults and not code.draws:
            self._doubts.append("its results differed in one run, and not in the next")
        for _ in range(_REPEATS_OF_A_MISMATCH if faults else 0):
            moved = self._differences(
                old, self._afresh(pair.before, trial.inputs), _NOISE_PER_TOLERANCE
            )
            unsteady = {
                name for name in faults if "it" in moved or moved.get(name, Difference()).fault
            }
            # Iterations of a loop may draw in any order.
            for name in list(faults) if code.is_same and code.draws and code.loops else unsteady:
                self._doubts.append(_RANDOM)
                del faults[name], found[name]
        if faults and trial.is_variation:
            faults = self._beyond_rounding(trial, old, faults)
        for name, each in faults.items():
            if each.fault != NOISE:
                self.largest = max(self.largest, each.size)
                raise _MismatchError(f"{name} {each.fault}")
        self._doubts += [f"a result {NOISE}"] if faults else []
        return found

    def _beyond_rounding(
        self, trial: Trial, old: Results, faults: dict[str, Difference]
    ) -> dict[str, Difference]:
        """On inputs far from the usual, rounding can grow to any size."""
        moved = self._differences(old, self._afresh(self._pair.before, nudged(trial.inputs)))

        def is_real(name: str, each: Difference) -> bool:
            own = moved.get(name, Difference())
            if own.fault and own.size == 0:  # An integer or a NaN has changed.
                return False
            return each.size == 0 or each.size > _ROUNDING_PER_NUDGE * own.size

        return {n: each for n, each in faults.items() if each.fault != NOISE and is_real(n, each)}
