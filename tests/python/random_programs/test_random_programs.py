import pytest

from random_programs.check import check
from random_programs.generate import ARITY, Generator
from random_programs.stored import check_rewritten

SEEDS = range(200)


@pytest.mark.parametrize("first", SEEDS[::20])
def test_random_programs(runs, first):
    assert sum(check(seed) for seed in range(first, first + 20)) > 100


def test_random_programs_as_saved_models():
    assert sum(map(check_rewritten, range(20))) > 100


def test_those_programs_use_every_construct():
    used = {kind for seed in SEEDS for expr in Generator(seed).program() for kind in expr.kinds()}
    assert used == {*ARITY, "twins", "pair", "fed", "taped_loop"}
