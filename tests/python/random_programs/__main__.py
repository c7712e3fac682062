"""Checks many random programs: python -m random_programs FIRST END [KIND]"""

import argparse
import collections
import sys
from concurrent.futures import ThreadPoolExecutor

from random_programs.batches import BATCH, run_batch
from random_programs.floats.totals import gaps


def main():
    parser = argparse.ArgumentParser(prog="python -m random_programs")
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("end", type=int, help="the seed after the last")
    parser.add_argument("kind", nargs="?", choices=BATCH, default="live")
    parser.add_argument("--jobs", type=int, default=1, help="how many processes run at a time")
    arguments = parser.parse_args()
    seeds, kind = range(arguments.first, arguments.end), arguments.kind
    if not seeds or arguments.jobs < 1:
        parser.error("it takes at least one seed and one job")

    size = min(BATCH[kind], -(-len(seeds) // arguments.jobs))
    batches = [seeds[start : start + size] for start in range(0, len(seeds), size)]
    with ThreadPoolExecutor(arguments.jobs) as pool:
        results = [
            each for done in pool.map(lambda b: run_batch(b, kind), batches) for each in done
        ]

    totals = sum(map(collections.Counter, results), collections.Counter())
    for name, count in sorted(totals.items()):
        print(f"{name}: {count}")
    problems = gaps(totals) if kind == "floats" else []
    if failed := [seed for seed, counts in zip(seeds, results, strict=True) if counts is None]:
        problems.append(f"failing seeds: {' '.join(map(str, failed))}")
    return "\n".join(problems) or 0


if __name__ == "__main__":
    sys.exit(main())
