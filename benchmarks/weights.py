"""Measures frozen and combined models, with no plugin at run time.

python -m benchmarks.weights [--seconds S] [TABLE ...]
"""

import argparse
import contextlib
import functools
import io
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.memory import in_fresh_process, peak_megabytes, resident_megabytes

_LOADS = 3
Row = list[str]


def _one_thread() -> Any:
    import tensorflow as tf

    tf.config.threading.set_inter_op_parallelism_threads(1)
    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.get_logger().setLevel("ERROR")
    return tf


def _megabytes(folder: str) -> float:
    return sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file()) / 1e6


def _open(folder: str, x: Any) -> Callable[[], Any]:
    """A call of the default signature in a Session, as a server makes it."""
    v1 = _one_thread().compat.v1
    config = v1.ConfigProto(inter_op_parallelism_threads=1, intra_op_parallelism_threads=1)
    session = v1.Session(graph=v1.Graph(), config=config)
    with session.graph.as_default():
        signature = v1.saved_model.load(session, ["serve"], folder).signature_def["serving_default"]
    [feed] = (info.name for info in signature.inputs.values())
    fetches = [info.name for _, info in sorted(signature.outputs.items())]
    return functools.partial(session.run, fetches, {feed: x})


def _start(folder: str, x: Any) -> tuple[float, float]:
    """The seconds to load and answer once, and the megabytes that then stay."""
    _one_thread().constant(0)
    before, start = resident_megabytes(), time.process_time()
    call = _open(folder, x)
    call()
    return time.process_time() - start, resident_megabytes() - before


def _starts(folders: list[str], x: Any) -> list[list[float]]:
    rounds = [[in_fresh_process(_start, each, x) for each in folders] for _ in range(_LOADS)]
    return np.median(rounds, axis=0).tolist()  # type: ignore[no-any-return]


def _call_times(folders: list[str], x: Any, seconds: float) -> list[float]:
    return _times_over_first([_open(folder, x) for folder in folders], seconds)


def _times_over_first(calls: list[Callable[[], Any]], seconds: float) -> list[float]:
    want = calls[0]()
    for call in calls:
        np.testing.assert_allclose(call()[0], want[0], rtol=1e-3, atol=1e-4)
    rounds: list[list[float]] = []
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline or len(rounds) < 5:
        times = []
        for call in calls:
            call()  # Brings its data back into the processor's caches.
            start = time.process_time()
            call()
            times.append(time.process_time() - start)
        rounds.append([each / times[0] for each in times])
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


def _save(body: Callable[..., Any], x: Any, folder: str, constants: str = "") -> None:
    """Also into `constants`, as TensorFlow's own freezing leaves it."""
    tf = _one_thread()
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    spec = tf.TensorSpec(x.shape, x.dtype, "x")
    traced = tf.function(lambda x: body(x)).get_concrete_function(spec)
    module = tf.Module()
    module.held = list(traced.variables)
    tf.saved_model.save(module, folder, traced)
    if constants:
        converted = convert_variables_to_constants_v2(traced)
        with tf.compat.v1.Session(graph=tf.Graph()) as session:
            names = [each.name for each in (*converted.inputs, *converted.outputs)]
            feed, *fetches = tf.import_graph_def(converted.graph.as_graph_def(), None, names)
            outputs = {f"output_{i}": each for i, each in enumerate(fetches)}
            tf.compat.v1.saved_model.simple_save(session, constants, {"x": feed}, outputs)


def _write_forms(name: str, source: str, frozen: str, constants: str = "") -> Any:
    _one_thread()
    import keras

    import tf_plugin
    from benchmarks import reuse_programs

    keras.utils.set_random_seed(0)
    with contextlib.redirect_stdout(io.StringIO()):  # Keras reports each quantization.
        program = getattr(reuse_programs, name)(1)
    _save(program.as_written, program.args[0], source, constants)
    tf_plugin.optimize_saved_model(source, frozen, freeze=True)
    return program.args[0].numpy()


def freeze(scratch: str, seconds: float) -> Iterator[Row]:
    yield ["Model", "Form", "Speed-up", "Folder, MB", "Load and first call, s", "Memory, MB"]
    forms = ["As exported", "`--freeze`", "As constants"]
    for name in ("mobilenet_v2", "transformer_lora", "transformer_int4", "gp_prediction"):
        folders = [os.path.join(scratch, f"{name}{i}") for i in range(len(forms))]
        x = in_fresh_process(_write_forms, name, *folders)
        times = in_fresh_process(_call_times, folders, x, seconds)
        for form, folder, taken, (load, memory) in zip(
            forms, folders, times, _starts(folders, x), strict=True
        ):
            figures = [f"{1 / taken:.2f}", f"{_megabytes(folder):.1f}", f"{load:.2f}"]
            yield [f"`{name}`", form, *figures, f"{memory:.0f}"]


def _in_tflite(folder: str, x: Any) -> Callable[[], Any]:
    lite = _one_thread().lite
    converted = lite.TFLiteConverter.from_saved_model(folder).convert()
    runner = lite.Interpreter(model_content=converted, num_threads=1).get_signature_runner()
    return lambda: list(runner(x=x).values())


def _in_onnx_runtime(folder: str, x: Any) -> Callable[[], Any]:
    import onnxruntime

    convert = ["-m", "tf2onnx.convert", "--saved-model", folder, "--output", f"{folder}.onnx"]
    subprocess.run([sys.executable, *convert], check=True, capture_output=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    session = onnxruntime.InferenceSession(f"{folder}.onnx", options)
    return functools.partial(session.run, None, {"x": x})


def _runtime_times(source: str, frozen: str, x: Any, seconds: float) -> list[float]:
    calls = [_open(source, x), _open(frozen, x), _in_tflite(source, x), _in_onnx_runtime(source, x)]
    return _times_over_first(calls, seconds)[1:]


def runtimes(scratch: str, seconds: float) -> Iterator[Row]:
    yield ["Speed-up over a `Session`", "`--freeze`", "TFLite", "ONNX Runtime"]
    for name in ("mobilenet_v2", "resnet50"):
        folders = [os.path.join(scratch, f"{name}{i}") for i in range(2)]
        x = in_fresh_process(_write_forms, name, *folders)
        times = in_fresh_process(_runtime_times, *folders, x, seconds)
        yield [f"`{name}`", *(f"{1 / each:.2f}" for each in times)]


def _write_t5(source: str, rewritten: str, frozen: str) -> Any:
    _one_thread()
    import tf_plugin
    from benchmarks import verify

    verify.EXPORTS["t5_generate"](source)
    tf_plugin.optimize_saved_model(source, rewritten)
    tf_plugin.optimize_saved_model(source, frozen, freeze=True)
    return verify.INPUTS["t5_generate"]["ids"]


def generating(scratch: str, seconds: float) -> Iterator[Row]:
    yield ["Speed-up in generating 12 tokens", "`optimize`", "`--freeze`"]
    folders = [os.path.join(scratch, str(i)) for i in range(3)]
    ids = in_fresh_process(_write_t5, *folders)
    times = in_fresh_process(_call_times, folders, ids, seconds)
    yield ["T5-small", *(f"{1 / each:.2f}" for each in times[1:])]


def _minilm() -> Any:
    import transformers

    encoder = transformers.TFBertModel(transformers.BertConfig(30_522, 384, 6, 12, 1536))
    encoder.build_in_name_scope()
    return encoder


def _write_minilm(folders: list[str]) -> None:
    tf = _one_thread()
    import tf_plugin

    encoder = _minilm()
    encoder(encoder.dummy_inputs)
    tf.saved_model.save(
        encoder, folders[0], encoder.serving.get_concrete_function(encoder.input_signature)
    )
    for folder, how in zip(
        folders[1:], [{}, {"signatures_only": True}, {"freeze": True}], strict=True
    ):
        tf_plugin.optimize_saved_model(folders[0], folder, **how)  # type: ignore[arg-type]


def _load_in_python(folder: str) -> tuple[float, float]:
    tf = _one_thread()
    tf.constant(0)
    before, start = resident_megabytes(), time.process_time()
    loaded = tf.saved_model.load(folder)
    costs = time.process_time() - start, resident_megabytes() - before
    del loaded
    return costs


def loading(scratch: str, _: float) -> Iterator[Row]:
    yield ["MiniLM in `tf.saved_model.load`", "Folder, MB", "Load, s", "Memory, MB"]
    forms = ["As exported", "`optimize`", "`--signatures-only`", "`--freeze`"]
    folders = [os.path.join(scratch, str(i)) for i in range(len(forms))]
    in_fresh_process(_write_minilm, folders)
    rounds = [[in_fresh_process(_load_in_python, each) for each in folders] for _ in range(_LOADS)]
    for form, folder, (load, memory) in zip(forms, folders, np.median(rounds, axis=0), strict=True):
        yield [form, f"{_megabytes(folder):.1f}", f"{load:.2f}", f"{memory:.0f}"]


def _write_heads(folders: list[str], combined: str) -> Any:
    tf = _one_thread()
    import tf_plugin

    encoder = _minilm()
    x = np.random.default_rng(0).integers(5, 1000, (1, 32), "int32")
    for classes, folder in enumerate(folders, 2):
        head = tf.Variable(tf.random.normal([384, classes]))
        _save(lambda ids, head=head: encoder(ids).pooler_output @ head, x, folder)
    sources = {f"task{i}": folder for i, folder in enumerate(folders)}
    tf_plugin.combine_saved_models(sources, combined, verify=True)
    return x


def combine(scratch: str, seconds: float) -> Iterator[Row]:
    yield ["Three heads on a 6-layer BERT", "Folder", "Call", "Memory", "Load and first call"]
    *apart, combined = (os.path.join(scratch, name) for name in ("a", "b", "c", "all"))
    x = in_fresh_process(_write_heads, apart, combined)
    folders = [apart[0], combined]
    one, both = _starts(folders, x)
    ratios = [
        _megabytes(combined) / _megabytes(apart[0]),
        in_fresh_process(_call_times, folders, x, seconds)[1],
        both[1] / one[1],
        both[0] / one[0],
    ]
    yield ["Combined, over one model's", *(f"{each:.3f}" for each in ratios)]


def _after_adam(scratch: str) -> Row:
    _one_thread()
    import tf_keras

    import tf_plugin

    layers = [tf_keras.layers.Dense(units, "relu") for units in (1024, 1024, 1024, 10)]
    model = tf_keras.Sequential([tf_keras.Input([784]), *layers])
    model.compile("adam", "mse")
    model.fit(np.random.default_rng(0).normal(size=(8, 784)), np.ones((8, 10)), verbose=0)
    model.save(source := os.path.join(scratch, "mlp"))
    result = tf_plugin.optimize_saved_model(source, f"{source} frozen", freeze=True)
    weights, after = 4 * model.count_params(), result.after.folder_bytes
    sizes = [f"{each / 1e6:.1f}" for each in (weights, result.before.folder_bytes, after)]
    return ["An MLP", *sizes, f"{after / weights:.3f}"]


def slots(scratch: str, _: float) -> Iterator[Row]:
    yield ["Saved after Adam", "Weights, MB", "Folder, MB", "Frozen, MB", "Over the weights"]
    yield in_fresh_process(_after_adam, scratch)


def _write_large(folder: str) -> None:
    tf = _one_thread()
    module = tf.Module()
    module.w = [tf.Variable(tf.fill([5000, 5000], float(i % 24))) for i in range(25)]
    serve = tf.function(lambda x: functools.reduce(tf.matmul, module.w, x))
    policy = tf.train.experimental.MaxShardSizePolicy(500_000_000)
    options = tf.saved_model.SaveOptions(experimental_sharding_callback=policy)
    tf.saved_model.save(module, folder, serve.get_concrete_function(tf.zeros([1, 5000])), options)


def _stream(source: str, frozen: bool) -> Row:
    _one_thread().constant(0)
    import tf_plugin

    def timed(write: Callable[[str], Any]) -> float:
        start = time.perf_counter()
        write(f"{source} out")
        seconds = time.perf_counter() - start
        shutil.rmtree(f"{source} out")
        return seconds

    def measure() -> None:
        for _ in range(_LOADS):
            copy = timed(functools.partial(shutil.copytree, source))
            rewrite = functools.partial(tf_plugin.optimize_saved_model, source, freeze=frozen)
            ratios.append(timed(rewrite) / copy)

    ratios: list[float] = []
    memory = peak_megabytes(measure)
    return [
        "`--freeze`" if frozen else "Default",
        f"{statistics.median(ratios):.1f}",
        f"{memory:.0f}",
    ]


def streaming(scratch: str, _: float) -> Iterator[Row]:
    yield ["2.5 GB in tensors of 100 MB", "Time over a copy's", "Peak memory, MB"]
    in_fresh_process(_write_large, source := os.path.join(scratch, "large"))
    for frozen in (False, True):
        yield in_fresh_process(_stream, source, frozen)


def main() -> None:
    os.environ["TF_USE_LEGACY_KERAS"] = "1"
    makers = (slots, loading, combine, freeze, runtimes, generating, streaming)
    tables = {each.__name__: each for each in makers}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="TABLE", help=", ".join(tables))
    parser.add_argument("--seconds", type=float, default=5, help="of timing, for each model")
    arguments = parser.parse_args()
    if not set(arguments.names) <= set(tables):
        parser.error(f"the tables are {', '.join(tables)}")
    for name in arguments.names or tables:
        with tempfile.TemporaryDirectory() as scratch:
            for index, row in enumerate(tables[name](scratch, arguments.seconds)):
                print("|", " | ".join(row), "|", flush=True)
                if index == 0:
                    print("|---" * len(row) + "|")
        print()


if __name__ == "__main__":
    main()
