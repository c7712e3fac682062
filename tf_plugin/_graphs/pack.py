"""Brings the kinds of graph that users hold into the form that C++ takes."""

from typing import Any, NamedTuple

KINDS = "a GraphDef, a FunctionDef or a concrete function"


class Packed(NamedTuple):
    graph: bytes  # a GraphDef
    function: str  # the one of its library that is meant; empty for the graph itself


def is_concrete_function(value: object) -> bool:
    import tensorflow as tf

    return isinstance(value, tf.types.experimental.ConcreteFunction)


def pack(value: Any, argument: str, kinds: str = KINDS) -> Packed:
    from tensorflow.core.framework.function_pb2 import FunctionDef
    from tensorflow.core.framework.graph_pb2 import GraphDef

    if isinstance(value, GraphDef):
        return Packed(value.SerializeToString(), "")
    if is_concrete_function(value):
        graph, function = GraphDef(library=value.graph.as_graph_def().library), value.function_def
    elif isinstance(value, FunctionDef):
        graph, function = GraphDef(), value
    else:
        raise TypeError(f"argument '{argument}' must be {kinds}, not {type(value).__name__}")
    name = function.signature.name or "unnamed function"
    if all(other.signature.name != name for other in graph.library.function):
        graph.library.function.append(function)
        graph.library.function[-1].signature.name = name
    return Packed(graph.SerializeToString(), name)
