"""Times signatures beside bliss, and the report beside tf.saved_model.load."""

import statistics
import tempfile
import time
from collections.abc import Callable
from typing import Any

import igraph
import keras
import tensorflow as tf

import tf_plugin
from benchmarks import models

ROUNDS = 3


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def add(graph: Any, name: str, op: str, *inputs: str) -> str:
    node = graph.node.add(name=name, op=op, input=inputs)
    node.attr["T" if inputs else "dtype"].type = tf.float32.as_datatype_enum
    return name


def residual_layer(graph: Any, scope: str, x: str) -> str:
    product = add(graph, f"{scope}/product", "MatMul", x, add(graph, f"{scope}/w", "Placeholder"))
    gate = add(graph, f"{scope}/gate", "Sigmoid", product)
    return add(
        graph, f"{scope}/out", "AddV2", x, add(graph, f"{scope}/gated", "Mul", gate, product)
    )


def towers(count: int, depth: int) -> Any:
    graph = tf.compat.v1.GraphDef()
    tops = [add(graph, "x", "Placeholder")] * count
    for layer in range(depth):
        tops = [residual_layer(graph, f"tower{i}/{layer}", x) for i, x in enumerate(tops)]
    add(graph, "sum", "AddN", *tops)
    graph.node[-1].attr["N"].i = count
    return graph


def traced(model: Any) -> Any:
    spec = tf.TensorSpec(model.input.shape, model.input.dtype)
    return tf.function(model).get_concrete_function(spec).graph.as_graph_def()


def for_bliss(graph_def: Any) -> Callable[[], object]:
    """bliss colours only vertices, so each link whose ports matter becomes one."""
    index = {node.name: i for i, node in enumerate(graph_def.node)}
    labels: list[object] = [
        (node.op, *sorted((k, v.SerializeToString()) for k, v in node.attr.items()))
        for node in graph_def.node
    ]
    edges = []
    for consumer, node in enumerate(graph_def.node):
        for port, text in enumerate(node.input):
            name, _, slot = text.lstrip("^").partition(":")
            shares_port = node.op in ("AddV2", "Mul", "AddN")
            kind = (-1 if text[0] == "^" else 0 if shares_port else port, slot)
            if kind == (0, "") and node.input[:].count(text) == 1:
                edges.append((index[name], consumer))
            else:
                edges += [(index[name], len(labels)), (len(labels), consumer)]
                labels.append(kind)
    numbers: dict[object, int] = {}
    colors = [numbers.setdefault(label, len(numbers)) for label in labels]
    graph = igraph.Graph(len(labels), edges, directed=True)
    return lambda: graph.canonical_permutation(color=colors)


def compare_with_bliss(name: str, graph: Any) -> None:
    bliss = for_bliss(graph)
    rounds = [(seconds(lambda: tf_plugin.signature(graph)), seconds(bliss)) for _ in range(ROUNDS)]
    ours = statistics.median(a for a, _ in rounds)
    ratio = statistics.median(a / b for a, b in rounds)
    per_node = 1e6 * ours / len(graph.node)
    print(
        f"| {name} | {len(graph.node):,} | {1e3 * ours:.0f} | {per_node:.1f} | {ratio:.2f} |",
        flush=True,
    )


def compare_with_loading(layers: int) -> None:
    module = tf.Module()
    module.weights = [tf.Variable(models.normal(8, 8, seed=i)) for i in range(layers)]

    def serve(x: Any) -> Any:
        for w in module.weights:
            for k in range(1, 21):
                x = tf.tanh(x @ w) * (1 / k) + x if k % 4 else tf.nn.softmax(x @ w - k) + x
        return x

    module.serve = tf.function(serve, [tf.TensorSpec([1, 8])], autograph=False)
    with tempfile.TemporaryDirectory() as path:
        tf.saved_model.save(module, path, module.serve)
        reporting = seconds(lambda: str(tf_plugin.find_repeats(path)))
        loading = seconds(lambda: tf.saved_model.load(path))
        report = tf_plugin.find_repeats(path)
    top = report.repeated_code[0]
    print(
        f"\nA SavedModel of {report.nodes:,} nodes ({top.count} copies of {top.size}): reported in "
        f"{reporting:.1f} s, loaded in {loading:.1f} s, a ratio of {reporting / loading:.2f}."
    )


def main() -> None:
    print(
        "| Graph | Nodes | `signature`, ms | µs a node | Over bliss's time |\n|---|---|---|---|---|"
    )
    compare_with_bliss("ResNet50", traced(models.resnet(keras)))
    compare_with_bliss("Transformer, 12 layers", traced(models.transformer(keras)))
    for depth in (2_000, 20_000):
        compare_with_bliss(f"Chain of {depth:,} layers", towers(1, depth))
    for count in (100, 1_000):
        compare_with_bliss(f"{count:,} towers of 4 layers", towers(count, 4))
    compare_with_loading(850)


if __name__ == "__main__":
    main()
