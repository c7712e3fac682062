"""Finds identical subgraphs in TensorFlow programs and keeps one copy.

Importing this package changes nothing, and does not import TensorFlow.
"""

from tf_plugin import testing
from tf_plugin._equality import Comparison, graphs_equal
from tf_plugin._findings import DuplicateWork, RepeatedCode, RepeatedConstant, Report
from tf_plugin._hooks import disable, enable, session_config
from tf_plugin._optimize import OptimizedGraph, optimize_graph
from tf_plugin._record import Run, record
from tf_plugin._repeats import find_repeats
from tf_plugin._rewrite import optimize_saved_model
from tf_plugin._rewrite_result import ModelSize, OptimizedModel
from tf_plugin._signature import Signature, signature
from tf_plugin._stats import Merge, Refusal, Stats

__all__ = [
    "Comparison",
    "DuplicateWork",
    "Merge",
    "ModelSize",
    "OptimizedGraph",
    "OptimizedModel",
    "Refusal",
    "RepeatedCode",
    "RepeatedConstant",
    "Report",
    "Run",
    "Signature",
    "Stats",
    "disable",
    "enable",
    "find_repeats",
    "graphs_equal",
    "optimize_graph",
    "optimize_saved_model",
    "record",
    "session_config",
    "signature",
    "testing",
]
