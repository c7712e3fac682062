"""Looks at the graphs that TensorFlow really executes."""

import collections
from collections.abc import Callable, Iterable
from typing import Any

from tensorflow.python.eager import context

_HEAVY_PARTS = (
    "MatMul",
    "Einsum",
    "Conv2",
    "LoopCond",
    "While",
    "PartitionedCall",
    "LookupTableFind",
    "HashBucket",
    "ResourceGather",
    "Cholesky",
    "TriangularSolve",
)


def executed_graphs(function: Callable[..., Any], *args: Any) -> list[Any]:
    """The graphs that run, after all optimization. This must be `function`'s first call."""
    context.enable_run_metadata()
    try:
        context.export_run_metadata()  # It may hold graphs of earlier calls.
        function(*args)
        metadata = context.export_run_metadata()
    finally:
        context.disable_run_metadata()
    return [graph for each in metadata.function_graphs for graph in each.partition_graphs]


def count_ops(graphs: Iterable[Any]) -> collections.Counter[str]:
    return collections.Counter(node.op for graph in graphs for node in graph.node)


def count_heavy_ops(graphs: Iterable[Any]) -> int:
    """Matrix products and factorizations, convolutions, loops, lookups and calls that stay."""
    return sum(
        count for op, count in count_ops(graphs).items() if any(part in op for part in _HEAVY_PARTS)
    )
