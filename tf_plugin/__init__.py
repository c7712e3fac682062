"""Finds identical subgraphs in TensorFlow programs and keeps one copy.

Importing this package changes nothing, and does not import TensorFlow.
"""

from tf_plugin._hooks import disable, enable, session_config
from tf_plugin._optimize import OptimizedGraph, optimize_graph
from tf_plugin._record import Run, record
from tf_plugin._stats import Merge, Refusal, Stats

__all__ = [
    "Merge",
    "OptimizedGraph",
    "Refusal",
    "Run",
    "Stats",
    "disable",
    "enable",
    "optimize_graph",
    "record",
    "session_config",
]
