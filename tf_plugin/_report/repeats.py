"""Finds what repeats in a model."""

import functools
import os
from typing import Any, NamedTuple

from tf_plugin._graphs.pack import is_concrete_function
from tf_plugin._loader import native
from tf_plugin._models.files import read_model
from tf_plugin._models.scratch import Scratch, with_scratch
from tf_plugin._models.signatures import public_signatures, tensors_of
from tf_plugin._models.sources import find_source
from tf_plugin._report.findings import DuplicateWork, RepeatedCode, RepeatedConstant
from tf_plugin._report.report import Report
from tf_plugin._text.terminal import errors_in_one_line


class _Source(NamedTuple):
    name: str
    graph_def: Any
    signatures: list[tuple[str, list[str]]]  # names and outputs
    notes: list[str]
    objects: bytes = b""  # a SavedObjectGraph


def find_repeats(model: Any) -> Report:
    """Reports duplicate work, repeated code and repeated constants, without running `model`.

    `model` is a path that `optimize_saved_model` would take, a GraphDef, a concrete function or
    a built Keras model. A file that cannot be read, or a malformed graph, is a ValueError.
    """
    with errors_in_one_line():
        source = _source_of(model)
        found = native().find_repeats(
            source.graph_def.SerializeToString(), source.signatures, source.objects
        )
    return Report(
        source.name,
        found["nodes"],
        found["functions"],
        [DuplicateWork(**each) for each in found["duplicate_work"]],
        [RepeatedCode(**each) for each in found["repeated_code"]],
        [RepeatedConstant(**each) for each in found["repeated_constants"]],
        source.notes + found["notes"],
    )


def _source_of(model: Any) -> _Source:
    from tensorflow.core.framework.graph_pb2 import GraphDef

    if isinstance(model, str | os.PathLike):
        return with_scratch(functools.partial(_read, os.fsdecode(model)))
    if isinstance(model, GraphDef):
        return _Source("the graph", model, [], [])
    if is_concrete_function(model):
        return _traced(model.graph.name, model)
    if any(kind.__module__.split(".")[0] in ("keras", "tf_keras") for kind in type(model).__mro__):
        return _traced(model.name, _trace_keras(model))
    raise TypeError(
        "argument 'model' must be a path, a GraphDef, a concrete function or a Keras model, "
        f"not {type(model).__name__}"
    )


def _read(path: str, scratch: Scratch) -> _Source:
    found = find_source(path, scratch, lambda _: None)
    with found.named_in_errors():
        proto = read_model(found.file)
    source = (
        _serving(path, proto) if hasattr(proto, "meta_graphs") else _Source(path, proto, [], [])
    )
    return source._replace(notes=[*found.notes, *source.notes])


def _traced(name: str, function: Any) -> _Source:
    outputs = [each.name for each in [*function.graph.outputs, *function.graph.control_outputs]]
    return _Source(name, function.graph.as_graph_def(), [("", outputs)], [])


def _trace_keras(model: Any) -> Any:
    import tensorflow as tf

    try:
        # `input` has the structure that the model takes, but Keras 3 lacks it on Sequential.
        inputs = model.input if hasattr(model, "input") else model.inputs[0]
    except (AttributeError, TypeError, ValueError):
        raise ValueError(
            f"the inputs of Keras model '{model.name}' are not known: pass "
            "tf.function(model).get_concrete_function(example) instead"
        ) from None
    specs = tf.nest.map_structure(lambda x: tf.TensorSpec(x.shape, x.dtype), inputs)
    return tf.function(lambda x: model(x, training=False), autograph=False).get_concrete_function(
        specs
    )


def _serving(path: str, saved_model: Any) -> _Source:
    graphs = list(saved_model.meta_graphs)
    chosen = next((each for each in graphs if "serve" in each.meta_info_def.tags), graphs[0])
    notes = []
    if len(graphs) > 1:
        tags = ", ".join(chosen.meta_info_def.tags)
        notes.append(f"Of {len(graphs)} MetaGraphs, only the one tagged {tags} was looked at.")
    signatures = [
        (name, [tensor for output in definition.outputs.values() for tensor in tensors_of(output)])
        for name, definition in public_signatures(chosen).items()
    ]
    if not signatures and chosen.HasField("object_graph_def"):
        notes.append(
            "The model has no signatures, so duplicate work was not sought in its functions."
        )
    return _Source(
        path, chosen.graph_def, signatures, notes, chosen.object_graph_def.SerializeToString()
    )
