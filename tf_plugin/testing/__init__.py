"""Checks with which a test suite guards its own model. They need no particular test runner."""

from tf_plugin.testing._checks import (
    assert_graphs_equal,
    assert_no_duplicate_work,
    assert_same_results,
    optimized_graph,
)
from tf_plugin.testing._matchers import (
    anything,
    assert_that,
    assigned_device,
    attr,
    const,
    constant_value,
    ctrl_deps,
    inputs,
    name,
    node_with,
    op,
    out,
)
from tf_plugin.testing._nodes import find_node_by_name, to_graph
from tf_plugin.testing._results import assert_results_equal
from tf_plugin.testing._types import contains_only_types

__all__ = [
    "anything",
    "assert_graphs_equal",
    "assert_no_duplicate_work",
    "assert_results_equal",
    "assert_same_results",
    "assert_that",
    "assigned_device",
    "attr",
    "const",
    "constant_value",
    "contains_only_types",
    "ctrl_deps",
    "find_node_by_name",
    "inputs",
    "name",
    "node_with",
    "op",
    "optimized_graph",
    "out",
    "to_graph",
]
