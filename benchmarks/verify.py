"""Times `verify` on a model and its rewrite, and measures its memory. Each run has a new process.

python -m benchmarks.verify BASIC_PITCH_FOLDER [--runs N] [--only NAME ...]
"""

import argparse
import functools
import os
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import tensorflow as tf

import tf_plugin
from benchmarks import exports
from benchmarks.memory import in_fresh_process, peak_megabytes
from benchmarks.rewrite import FOLDER, exported

_SECONDS_TO_REACH_THE_LOOP = 12
COLUMNS = (
    "Model",
    "Weights, MB",
    "Checks: passed, unchecked",
    "Full check, s",
    "Its peak memory, MB",
    "Over the weights",
    "Signatures alone, s",
    "Load and call both, s",
    "Ratio",
)


def _bert(folder: str) -> None:
    os.environ["TF_USE_LEGACY_KERAS"] = "1"
    import transformers

    model = transformers.TFBertModel(transformers.BertConfig(num_hidden_layers=6))
    model(model.dummy_inputs)
    model.save(folder, signatures=model.serving.get_concrete_function(model.input_signature))


EXPORTS: dict[str, Callable[[str], None]] = {
    "bert": _bert,
    "k3_resnet": exports.EXPORTS["k3_resnet"],
}


def _measured(action: Callable[[], Any]) -> tuple[float, float, Any]:
    tf.get_logger().setLevel("ERROR")
    tf.constant(0)  # Starts the runtime.
    results = []
    start = time.perf_counter()
    peak = peak_megabytes(lambda: results.append(action()))
    return time.perf_counter() - start, peak, results[0]


def _load_and_call(*folders: str) -> None:
    models = [tf.saved_model.load(folder) for folder in folders]
    for signature in (each for model in models for each in model.signatures.values()):
        specs = signature.structured_input_signature[1]
        signature(**{k: tf.ones([n or 3 for n in s.shape], s.dtype) for k, s in specs.items()})


def _weights_megabytes(folder: str) -> float:
    files = tf.io.gfile.glob(os.path.join(folder, "variables", "variables.data-*"))
    return sum(map(os.path.getsize, files)) / 2**20


def measure(name: str, source: str, runs: int) -> list[str]:
    pair = source, str(FOLDER / f"{name}.optimized")
    tf_plugin.optimize_saved_model(*pair, force=True)
    actions = (
        functools.partial(tf_plugin.verify, *pair),
        functools.partial(tf_plugin.verify, *pair, signatures_only=True, strict=True),
        functools.partial(_load_and_call, *pair),
    )
    rounds = [[in_fresh_process(_measured, action) for action in actions] for _ in range(runs)]
    full, alone, plain = (statistics.median(each[i][0] for each in rounds) for i in range(3))
    _, _, verification = rounds[0][0]
    for _, _, result in rounds[0][:2]:
        if not result:
            raise SystemExit(f"{name}: {result.problem()}")
    peak, weights = max(each[0][1] for each in rounds), _weights_megabytes(source)
    return [
        f"`{name}`",
        f"{weights:.3g}",
        ", ".join(str(len(verification.having(each))) for each in ("passed", "unchecked")),
        f"{full:.1f}",
        f"{peak:.0f}",
        f"{peak / weights:,.1f}",
        f"{alone:.1f}",
        f"{plain:.1f}",
        f"{alone / plain:.2f}",
    ]


def _endless(folder: str) -> None:
    model = tf.Module()
    model.flag = tf.Variable(True)
    loop = lambda x: tf.while_loop(lambda _: model.flag.read_value(), lambda y: [-y], [x])[0]
    tf.saved_model.save(model, folder, tf.function(loop, [tf.TensorSpec([])]))


def seconds_to_stop(number: signal.Signals) -> float:
    """From a signal to the end of the command, while a loop that never ends is running."""
    folder = exported("endless", _endless)
    command = [sys.executable, "-m", "tf_plugin", "verify", folder, folder]
    # A background job would hand down its deafness to Ctrl-C.
    hear = functools.partial(signal.signal, number, signal.SIG_DFL)
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, preexec_fn=hear) as child:
        time.sleep(_SECONDS_TO_REACH_THE_LOOP)
        start = time.perf_counter()
        child.send_signal(number)
        if child.wait() not in (-number, 128 + number):
            raise SystemExit(f"it ended with {child.returncode}, and not by {number.name}")
        return time.perf_counter() - start


def main() -> None:
    names = ["basic_pitch", *EXPORTS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("basic_pitch")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    arguments = parser.parse_args()
    print("|", " | ".join(COLUMNS), "|\n" + "|---" * len(COLUMNS) + "|")
    for name in arguments.only:
        source = exported(name, EXPORTS[name]) if name in EXPORTS else arguments.basic_pitch
        print("|", " | ".join(measure(name, source, arguments.runs)), "|", flush=True)
    for number in (signal.SIGTERM, signal.SIGINT):
        print(f"\n{number.name} stops an endless loop in {seconds_to_stop(number):.2f} s.")


if __name__ == "__main__":
    main()
