"""Compares SavedModels before and after `tf-plugin optimize`. Loads are in fresh processes.

python -m benchmarks.rewrite SERVE_TIME_PROGRAM [--loads N] [--calls N] [EXPORT ...]
"""

import argparse
import contextlib
import io
import json
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tensorflow as tf

import tf_plugin
from benchmarks import chart, exports
from benchmarks.executed import is_heavy
from benchmarks.memory import in_fresh_process, peak_megabytes
from tf_plugin._loader import native
from tf_plugin._models.files import open_model

FOLDER = Path("build/exports")
COLUMNS = (
    "Export",
    "saved_model.pb, kB",
    "Size",
    "Python load",
    "C++ load",
    "C++ load and first call",
    "Steady call",
    "Heavy and fused ops",
    "Rewrite over Python load",
    "Its memory over the parsed proto's",
)


def exported(name: str, write: Callable[[str], None]) -> str:
    if not (FOLDER / name / "fingerprint.pb").exists():
        in_fresh_process(export_quietly, write, str(FOLDER / name))
    return str(FOLDER / name)


def export_quietly(write: Callable[[str], None], folder: str) -> None:
    tf.get_logger().setLevel("ERROR")
    with contextlib.redirect_stdout(io.StringIO()):
        write(folder)


def python_load_seconds(folder: str) -> float:
    tf.constant(0)  # Starts the runtime.
    start = time.perf_counter()
    model = tf.saved_model.load(folder)
    seconds = time.perf_counter() - start
    del model
    return seconds


def rewrite_cost(source: str, destination: str) -> tuple[float, float]:
    native()
    start = time.perf_counter()
    peak = peak_megabytes(lambda: tf_plugin.optimize_saved_model(source, destination, force=True))
    return time.perf_counter() - start, peak


def parse_megabytes(source: str) -> float:
    native()
    return peak_megabytes(lambda: open_model(f"{source}/saved_model.pb"))


def serve(program: str, calls: int, *folders: str) -> list[Any]:
    lines = subprocess.check_output([program, str(calls), *folders], text=True).splitlines()
    return [json.loads(line) for line in lines]


def median_ratio(before: list[float], after: list[float]) -> float:
    return statistics.median(b / a for a, b in zip(before, after, strict=True))


def measure(name: str, program: str, loads: int, calls: int) -> tuple[list[str], dict[str, float]]:
    pair = source, _ = exported(name, exports.EXPORTS[name]), str(FOLDER / f"{name}.optimized")
    seconds, megabytes = in_fresh_process(rewrite_cost, *pair)
    sizes = [Path(folder, "saved_model.pb").stat().st_size for folder in pair]
    python: list[list[float]] = [[], []]
    cc: list[list[Any]] = [[], []]
    for sample in range(loads):
        for side in (0, 1) if sample % 2 else (1, 0):
            python[side].append(in_fresh_process(python_load_seconds, pair[side]))
            cc[side] += serve(program, 0, pair[side])
    by_hand = [exported("by_hand", exports.BY_HAND)] if name in exports.WITH_TWINS else []
    steady = serve(program, calls, *pair, *by_hand)

    ops = [
        {
            op: n
            for op, n in each["ops"].items()
            if is_heavy(op) or op.startswith(("_Fused", "_Mkl"))
        }
        for each in steady
    ]
    same = "the same" if ops[1] == ops[-1 if by_hand else 0] else "DIFFERENT"
    call = f"{median_ratio(steady[0]['calls'], steady[1]['calls']):.2f}"
    if by_hand:
        call += f" ({median_ratio(steady[2]['calls'], steady[1]['calls']):.2f} of by hand)"
    ratios = {"File size": sizes[1] / sizes[0], "Python load time": median_ratio(*python)}
    return [
        f"`{name}`",
        " to ".join(f"{size / 1000:,.0f}" for size in sizes),
        *(f"{ratio:.3f}" if ratio < 0.25 else f"{ratio:.2f}" for ratio in ratios.values()),
        f"{median_ratio(*([run['load'] for run in side] for side in cc)):.2f}",
        f"{median_ratio(*([run['load'] + run['first_call'] for run in side] for side in cc)):.2f}",
        call,
        f"{same} as by hand" if by_hand else same,
        f"{seconds / statistics.median(python[0]):.2f}",
        f"{megabytes / in_fresh_process(parse_megabytes, source):.2f}",
    ], ratios


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("names", nargs="*", metavar="EXPORT")
    parser.add_argument("--loads", type=int, default=5)
    parser.add_argument("--calls", type=int, default=30)
    arguments = parser.parse_intermixed_args()
    if not set(arguments.names) <= set(exports.EXPORTS):
        parser.error(f"the exports are {', '.join(exports.EXPORTS)}")
    print("|", " | ".join(COLUMNS), "|\n" + "|---" * len(COLUMNS) + "|")
    for name in arguments.names or exports.EXPORTS:
        row, ratios = measure(name, arguments.program, arguments.loads, arguments.calls)
        print("|", " | ".join(row), "|", flush=True)
        chart.note(name, ratios)


if __name__ == "__main__":
    main()
