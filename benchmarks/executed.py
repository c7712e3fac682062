"""Counts the ops of the graphs that TensorFlow really executes."""

import collections
import re
from collections.abc import Iterable
from typing import Any


def count_ops(graphs: Iterable[Any]) -> collections.Counter[str]:
    """By their stock names: on some processors, TensorFlow swaps in oneDNN's own ops."""
    ops = (re.sub("^_Mkl(Native)?", "", node.op) for graph in graphs for node in graph.node)
    return collections.Counter(ops)


def is_heavy(op: str) -> bool:
    from tf_plugin._loader import native  # Some users of this file must not import the package.

    return bool(native().is_heavy(op))


def count_heavy_ops(graphs: Iterable[Any]) -> int:
    return sum(count for op, count in count_ops(graphs).items() if is_heavy(op))
