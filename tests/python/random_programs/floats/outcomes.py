"""What a program gave, and whether that agrees with stock TensorFlow."""

import contextlib
import functools
import os
import tempfile
from typing import NamedTuple

import numpy as np
from acceptance import rejections
from tensorflow.python.framework.errors import CancelledError

from random_programs.floats.ops import ASSERTION

TOLERANCE = 5e-5  # of the largest element, or of 1


class Failure(NamedTuple):
    planted: bool  # One of the program's assertions failed, as it should.
    message: str


def attempt(run, *arguments):
    try:
        return run(*arguments)
    except Exception as error:
        text = str(error).strip()
        ends = text if len(text) < 700 else f"{text[:200]} ... {text[-500:]}"
        # An assertion that fails cancels other calls, and one of those may report first.
        planted = f"assertion failed: [{ASSERTION}]" in text or type(error) is CancelledError
        return Failure(planted, f"{type(error).__name__}: {ends}")


def is_broken(result):
    return isinstance(result, Failure) and not result.planted


class Part(NamedTuple):
    results: list  # for each feed, a list of tensors or a Failure
    rejections: list  # TensorFlow's log lines on graphs that it would not optimize


@contextlib.contextmanager
def captured_log():
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        stderr = os.dup(2)
        os.dup2(log.fileno(), 2)
        try:
            yield log
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)


def observe(parts, feeds):
    outcome = {}
    for name, run in parts.items():
        results = []
        with captured_log() as log:
            for feed in feeds:
                # A gradient that cannot be built takes as long to fail each time.
                stuck = name == "gradients" and results and is_broken(results[-1])
                results.append(results[-1] if stuck else attempt(run, feed))
            log.seek(0)
            # Grappler says this of stock graphs too. If it matters, the gradient fails.
            lines = [line for line in rejections(log.read()) if "No gradient defined" not in line]
        outcome[name] = Part(results, lines)
    return outcome


def close(got, want):
    if got is None or want is None:
        return got is want
    if np.shape(got) != np.shape(want):
        return False
    return np.allclose(got, want, 0, TOLERANCE * np.max(np.abs(want), initial=1))


def agree(got, want):
    if isinstance(got, Failure) or isinstance(want, Failure):
        return all(isinstance(each, Failure) and each.planted for each in (got, want))
    return len(got) == len(want) and all(map(close, got, want))


def same(got, want):
    return all(
        not rejected and all(map(agree, results, want[part].results))
        for part, (results, rejected) in got.items()
    )


def compare(mode, got, stock, plain, counts):
    """`stock` is the outcome with Grappler, and `plain()` the one without. Either will do."""
    plain = functools.cache(plain)
    for part, (results, rejected) in got.items():
        wanted = stock[part].results
        excused = stock[part].rejections or any(map(is_broken, wanted))
        assert excused or not rejected, f"{mode}: {rejected}"
        for feed, (result, want) in enumerate(zip(results, wanted, strict=True)):
            if agree(result, want):
                counts["failed asserts" if isinstance(want, Failure) else f"compared {mode}"] += 1
            elif not is_broken(result) and agree(result, plain()[part].results[feed]):
                counts[f"compared {mode}"] += 1
            else:
                # A cancelled call hides its cause, which another feed then shows.
                cancelled = isinstance(want, Failure) and want.message.startswith("CancelledError")
                broken = is_broken(want) or (cancelled and any(map(is_broken, wanted)))
                broken = broken or has_no_reference(result, feed, wanted, plain()[part].results)
                assert broken, f"{mode}: {part} of feed {feed}: {difference(result, want)}"
                counts["skipped"] += 1


def has_no_reference(result, feed, consumed, served):
    """Serving fails an assert here, and on other feeds the consumer strays from it unaided."""
    both_ran = [
        pair
        for pair in zip(consumed, served, strict=True)
        if not any(isinstance(each, Failure) for each in pair)
    ]
    only_serving_fails = isinstance(served[feed], Failure) and not isinstance(result, Failure)
    return only_serving_fails and not all(agree(*pair) for pair in both_ran)


def difference(got, want):
    if isinstance(got, Failure) or isinstance(want, Failure):
        got, want = (
            each.message if isinstance(each, Failure) else "a result" for each in (got, want)
        )
        return f"{got} for {want}"
    index = next(i for i, pair in enumerate(zip(got, want, strict=True)) if not close(*pair))
    return f"tensor {index} is {np.ravel(got[index])} for {np.ravel(want[index])}"
