"""Times each workload with the plugin, beside stock Grappler, by hand and XLA.

python -m benchmarks.run_time [--threads N] [--rounds N] [--first-calls N] [WORKLOAD ...]
"""

import argparse
import contextlib
import gc
import importlib
import io
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import tensorflow as tf

import tf_plugin
from benchmarks import chart, workloads
from benchmarks.executed import count_heavy_ops
from tf_plugin._loader import native
from tf_plugin.testing import assert_results_equal, optimized_graph


@dataclass
class Variant:
    body: Callable[..., Any]
    plugin: bool = False
    xla: bool = False
    function: Any = None
    first_calls: list[float] = field(default_factory=list)
    plugin_shares: list[float] = field(default_factory=list)
    times: list[float] = field(default_factory=list)

    def trace(self, args: Sequence[Any]) -> Any:
        (tf_plugin.enable if self.plugin else tf_plugin.disable)()
        traced = tf.function(lambda *xs: self.body(*xs), autograph=False, jit_compile=self.xla)
        self.function = traced.get_concrete_function(*args)
        return self.function

    def start_afresh(self, args: Sequence[Any]) -> None:
        """Traces anew, then times the call in which TensorFlow optimizes the graph."""
        self.trace(args)
        gc.collect()
        inside = native().seconds_in_plugin()
        self.first_calls.append(self.time_call(args))
        self.plugin_shares.append((native().seconds_in_plugin() - inside) / self.first_calls[-1])

    def time_call(self, args: Sequence[Any]) -> float:
        start = time.perf_counter()
        self.function(*args)
        return time.perf_counter() - start


def speedup(base: list[float], other: list[float]) -> float:
    """The median of ratios within a round, which slow spells of the machine cancel out of."""
    return statistics.median(a / b for a, b in zip(base, other, strict=True))


def measure(program: workloads.Program, rounds: int, first_calls: int) -> list[str]:
    args = program.args
    stock, plugin = Variant(program.as_written), Variant(program.as_written, plugin=True)
    variants = {"stock": stock, "plugin": plugin}
    if program.by_hand is not None:
        variants["hand"] = Variant(program.by_hand)
    # These calls also pay for whatever TensorFlow loads once.
    heavy = [count_heavy_ops([optimized_graph(v.trace(args), *args)]) for v in variants.values()]
    for _ in range(first_calls):
        for variant in variants.values():
            variant.start_afresh(args)
    assert_results_equal(stock.function(*args), plugin.function(*args), rtol=1e-4, atol=1e-5)

    with contextlib.suppress(tf.errors.InvalidArgumentError):  # XLA has no strings or tables.
        xla = Variant(program.as_written, xla=True)
        xla.start_afresh(args)
        variants["xla"] = xla
    order = list(variants.values())
    for _ in range(rounds):
        order.append(order.pop(0))
        for variant in order:
            variant.time_call(args)  # Brings its data back into the caches.
            variant.times.append(variant.time_call(args))

    def gain(name: str) -> str:
        return f"{speedup(stock.times, variants[name].times):.2f}" if name in variants else "-"

    hand = variants.get("hand")
    return [
        " / ".join(map(str, heavy)),
        gain("plugin"),
        gain("hand"),
        gain("xla"),
        f"{speedup(plugin.times, hand.times):.2f}" if hand else "-",
        f"{speedup(stock.first_calls, plugin.first_calls):.2f}",
        f"{statistics.median(plugin.plugin_shares):.1%}",
    ]


def main() -> None:
    cases = [(w, k) for w in workloads.KERAS_WORKLOADS for k in ("keras", "tf_keras")]
    cases += [(w, "") for w in workloads.OTHER_WORKLOADS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD")
    parser.add_argument("--threads", type=int, default=1, help="0 for TensorFlow's default")
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--first-calls", type=int, default=3)
    arguments = parser.parse_args()
    known = sorted({workload.__name__ for workload, _ in cases})
    if not set(arguments.names) <= set(known):
        parser.error(f"the workloads are {', '.join(known)}")
    tf.config.threading.set_inter_op_parallelism_threads(arguments.threads)
    tf.config.threading.set_intra_op_parallelism_threads(arguments.threads)
    tf.get_logger().setLevel("ERROR")

    print(
        "| Workload | Heavy ops: stock / plugin / by hand | Speed-up: plugin | By hand | XLA "
        "| Plugin's time over by hand | First-call speed-up | Plugin's share of first call |"
    )
    print("|---" * 8 + "|")
    for workload, keras in cases:
        if arguments.names and workload.__name__ not in arguments.names:
            continue
        with contextlib.redirect_stdout(io.StringIO()):  # Keras reports each export.
            program = workload(importlib.import_module(keras) if keras else None)
        name = f"`{workload.__name__}`" + (f", {keras}" if keras else "")
        row = measure(program, arguments.rounds, arguments.first_calls)
        print("|", " | ".join([name, *row]), "|", flush=True)
        if name in chart.SPEED_UPS and arguments.threads == 1:
            chart.note(name, {"Plugin": float(row[1]), "XLA": float(row[3])})


if __name__ == "__main__":
    main()
