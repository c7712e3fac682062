import collections
import functools

import numpy as np
import pytest

from random_programs.floats.check import check_floats
from random_programs.floats.generate import KINDS, Generator
from random_programs.floats.outcomes import Failure, Part, compare
from random_programs.floats.totals import PASSES, gaps

# Among these, 14 has direct calls that differ in the names of their results, 26 and 27 add
# twins in a branch, and 28 gives a branch one tensor twice once its call is inlined.
# 40 is the first TF2 export that shares a constant.
SEEDS = [*range(32), 40]
counts_of = functools.cache(check_floats)


@pytest.mark.parametrize("seed", SEEDS)
def test_float_program(seed):
    assert counts_of(seed)["compared"]


def test_every_pass_fires_and_little_is_skipped():
    assert gaps(sum(map(counts_of, SEEDS), collections.Counter())) == []


def test_the_generator_uses_every_construct():
    used = {kind for seed in range(500) for kind in Generator(seed).program().kinds()}
    assert used == {*KINDS, "again"}


def test_an_idle_pass_and_many_skips_are_gaps():
    counts = collections.Counter([*PASSES, "failed asserts"])
    assert gaps(counts) == []
    assert gaps(counts - collections.Counter(["trim"])) == ["no program had any trim"]
    assert gaps(counts + collections.Counter(["skipped"])) == ["1 of 2 comparisons were skipped"]


@pytest.mark.parametrize(
    ("got", "want"),
    [
        ([np.zeros(2)], [None]),
        ([None], [np.zeros(2)]),
        ([np.zeros(0)], [np.zeros(1)]),
        ([np.array([1.001])], [np.ones(1)]),
        ([np.array([np.nan])], [np.ones(1)]),
        (Failure(False, "no gradient"), [np.ones(1)]),
        ([np.ones(1)], Failure(True, "assertion failed")),
        (Failure(False, "no value"), Failure(True, "assertion failed")),
    ],
)
def test_these_are_differences(got, want):
    got, want = ({"values": Part([result], [])} for result in (got, want))
    with pytest.raises(AssertionError, match="values of feed 0"):
        compare("a mode", got, want, lambda: want, collections.Counter())
