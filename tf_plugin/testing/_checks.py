"""The checks that run a user's function, or compare its graphs."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tf_plugin._graphs.equality import graphs_equal
from tf_plugin._runtime.dry_run import Work, twins_in
from tf_plugin._runtime.hooks import is_on
from tf_plugin.testing._program import Execution, Outcome, traced
from tf_plugin.testing._results import differences, listing
from tf_plugin.testing._tensors import ATOL, RTOL, Tolerance

if TYPE_CHECKING:
    from tensorflow.core.framework.graph_pb2 import GraphDef

# Refusals of a part that was not analysed. The others are of two things that may differ.
_UNSEEN = ("in_place", "tpu", "irregular_loop", "loop_unsettled")


def optimized_graph(fn: Callable[..., Any], *args: Any, plugin: bool | None = None) -> GraphDef:
    """The graph that TensorFlow executes for `fn(*args)`: inlined, placed and optimized.

    `plugin` turns the plugin on or off for this call; by default it is as the process has it.
    `fn` runs once, and its variables and tables are then put back.
    """
    on = _on_or_off(plugin)
    with traced(fn, args) as program:
        return program.observe(on).graph


def assert_same_results(
    fn: Callable[..., Any], *args: Any, rtol: float = RTOL, atol: float = ATOL
) -> None:
    """Fails unless `fn(*args)` has the same outputs and final state with the plugin off and on.

    Both runs start from the present variables and tables, which are then put back. Floats may
    differ by `atol + rtol * abs(value with the plugin off)`; all else is compared exactly.
    """
    __tracebackhide__ = True
    tolerance = Tolerance(rtol, atol)
    with traced(fn, args) as program:
        off = program.run(plugin=False)
        found = _outcome_differences(off, program.run(plugin=True), tolerance)
        if not found:
            return
        unsteady = _outcome_differences(off, program.run(plugin=False), tolerance)
    if unsteady:
        headline = (
            "fn cannot be checked, since two runs with the plugin off differ. "
            "If it has random ops, call tf.random.set_seed() before it is first traced"
        )
        raise AssertionError(listing(headline, unsteady))
    raise AssertionError(listing("fn differs with the plugin off (first) and on (second)", found))


def assert_no_duplicate_work(
    fn: Callable[..., Any], *args: Any, plugin: bool | None = None
) -> None:
    """Fails if the graph that TensorFlow executes for `fn(*args)` computes a value twice.

    With the plugin off that is work which stock TensorFlow repeats, and with it on, work which
    is left over. `plugin` is as for `optimized_graph`. A graph that cannot be analysed fails.
    """
    __tracebackhide__ = True
    on = _on_or_off(plugin)
    with traced(fn, args) as program:
        # Fusing one twin with its consumer would hide that the two do the same work.
        execution = program.observe(on, fuse=False)
    findings = [work for graph in _unfused_graphs(execution) for work in twins_in(graph)]
    if found := [_describe(work) for work in findings if work.reason in ("", *_UNSEEN)]:
        headline = f"fn may do duplicate work with the plugin {'on' if on else 'off'}"
        raise AssertionError(listing(headline, found))


def assert_graphs_equal(a: Any, b: Any) -> None:
    """Fails with the first difference unless `tf_plugin.graphs_equal(a, b)`."""
    __tracebackhide__ = True
    if not (comparison := graphs_equal(a, b)):
        raise AssertionError(f"the graphs differ: {comparison.difference}")


def _on_or_off(plugin: bool | None) -> bool:
    if not isinstance(plugin, bool | None):
        raise TypeError(f"plugin must be True, False or None, not {plugin!r}")
    return is_on() if plugin is None else plugin


def _outcome_differences(first: Outcome, second: Outcome, tolerance: Tolerance) -> list[str]:
    found = [f"outputs: {each}" for each in differences(first.outputs, second.outputs, tolerance)]
    for label, value in first.state.items():
        found += [f"{label}: {each}" for each in differences(value, second.state[label], tolerance)]
    return found


def _unfused_graphs(execution: Execution) -> list[Any]:
    """The last form of each function before fusion, which a callee's own config leaves on."""
    graphs: dict[str, Any] = {}
    for run in execution.runs:
        fused = any(node.op.startswith(("_Fused", "_Mkl")) for node in run.after.node)
        if not fused or run.name not in graphs:
            graphs[run.name] = run.after
    return list(graphs.values())


def _describe(work: Work) -> str:
    if work.reason:
        return f"{work.scope or 'the graph'} cannot be checked: {work.explanation}"
    ops = ", ".join(f"{count} {op}" for op, count in work.ops.items())
    return f"{work.scope} repeats {work.twin_scope} ({ops})"
