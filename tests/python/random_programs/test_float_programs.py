import collections

import numpy as np
import pytest

from random_programs.floats.check import check_floats
from random_programs.floats.generate import KINDS, Generator
from random_programs.floats.outcomes import Failure, Part, compare
from random_programs.floats.plans import Plan, plan_of
from random_programs.floats.totals import gaps, required

# Each fails if a pass lacks the rule for this.
HAZARDS = {
    36: "a loop assigns a ref variable",
    38: "a frozen loop assigns a ref variable",
    70: "a cached callee captures a ref variable",
    63: "a cached function captures a dense table's buckets",
    142: "a loop inserts into the buckets that it reads",
    33: "frozen dense tables are equal",
    39: "combined dense tables are equal",
    291: "a grouped convolution has a batch norm",
    501: "work on weights gives denormals",
    113: "a loop has a solve behind its assert",
    7: "twin lookups are trained with a clipped norm",
    215: "summed twins are trained in a branch",
    21: "XLA needs a loop's paddings as constants",
    765: "TFLite prepares a loop that makes no trip",
    3565: "TFLite converts an invariant loop over a list",
    78: "repeated blocks are vectorized",
    6102: "TFLite converts a shared loop body that returns a stored value",
    6457: "TFLite keeps denormals on a feed that serving refuses",
}
# With these, every pass fires and every kind of op is run.
SEEDS = [*HAZARDS, 14, 23, 31, 44, 68, 91, 105, 110, 122, 128, 129, 135, 144, 146, 171, 177]
SEEDS += [192, 198, 208, 217, 255, 263, 276, 282, 292, 506]


def test_float_programs_and_that_every_pass_fires():
    """One test, so that no seed runs again in another worker for its counts."""
    counts, failures = collections.Counter(), []
    for seed in SEEDS:
        try:
            counts += check_floats(seed)
        except AssertionError as error:
            failures.append(f"seed {seed} ({HAZARDS.get(seed, 'no known hazard')}): {error}")
    assert not failures, "\n".join(failures)
    assert gaps(counts) == []


# 14 has direct calls that differ in the names of their results, 26 and 27 add twins in a branch,
# and 28 gives a branch one tensor twice once its call is inlined.
@pytest.mark.parametrize("seed", [14, 26, 27, 28])
def test_plain_float_programs_in_both_forms(seed):
    in_graph = ("live", "optimize_graph", *["rewritten"] * (seed % 2))
    in_function = ("live", *["rewritten"] * (1 - seed % 2))
    plans = [
        Plan("graph" if seed % 3 else "lowered", "plain", in_graph, wrapped=True),
        Plan("function", "plain", in_function),
    ]
    counts = sum((check_floats(seed, plan) for plan in plans), collections.Counter())
    assert counts["compared Session"] and counts["compared tf.function"]


def test_those_programs_use_every_construct():
    used = {kind for seed in SEEDS for kind in Generator(seed, plan_of(seed)).program().kinds()}
    assert used == {*KINDS, "again"}


def test_an_idle_pass_many_skips_and_many_refusals_are_gaps():
    counts = collections.Counter(required())
    assert gaps(counts) == []
    assert gaps(counts - collections.Counter(["fired trim"])) == ["no program had any: fired trim"]
    assert gaps(counts + collections.Counter(skipped=2)) == ["2 of 14 comparisons were skipped"]
    refused = collections.Counter(["sources that XLA refuses"])
    assert gaps(counts + refused) == ["XLA refuses most sources"]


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
