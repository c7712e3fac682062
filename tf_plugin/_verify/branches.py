"""Finds the branches that no input reaches, by running a copy of a model that has probes."""

import collections
from collections.abc import Callable, Sequence
from typing import Any

from tf_plugin._verify.code import Branch


def unreached(
    program: Any, root: str, branches: Sequence[Branch], run: Callable[[Any], None]
) -> list[Branch]:
    """`run` gets the GraphDef with probes. `root` is a function, or empty for the main graph."""
    import tensorflow as tf
    from tensorflow.python.ops.script_ops import _py_funcs

    by_node = collections.defaultdict(list)
    for branch in branches:
        by_node[branch.function, branch.node].append(branch)
    probes = {node: _Probe(each[0].kind) for node, each in by_node.items()}
    tokens = [(*node, _py_funcs.insert(probe)) for node, probe in probes.items()]
    run(tf.compat.v1.GraphDef.FromString(program.with_probes(root, tokens)))
    return [each for each in branches if not probes[each.function, each.node].took(each)]


class _Probe:
    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._sides: set[int] = set()

    def __call__(self, choice: Any) -> Any:
        import numpy as np

        if self._kind.endswith("case"):
            self._sides.add(int(choice))
        elif self._kind == "select" or np.ndim(choice) == 0:
            self._sides.update(np.unique(np.asarray(choice, bool)).tolist())
        else:  # Any other tensor is true unless it is empty.
            self._sides.add(np.size(choice) > 0)
        return choice

    def took(self, branch: Branch) -> bool:
        if branch.kind == "last case":
            return any(side not in range(branch.side) for side in self._sides)
        return branch.side in self._sides
