import collections

from random_programs.stored import check_frozen


def test_random_programs_frozen():
    done = sum(map(check_frozen, range(12)), collections.Counter())
    assert all(done[each] for each in ("tied_weights", "precomputed_values", "dropped_weights"))
