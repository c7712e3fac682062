"""Runs the functions of a model as `tf.saved_model.load` gives them."""

import collections
import contextlib
from collections.abc import Iterator
from typing import Any

from tf_plugin._verify.comparison import Results

# Loading runs these, and running them again would spoil the model.
_LIFE_CYCLE = ("_create_resource", "_initialize", "_destroy_resource")
_MOST_SEPARATE_OUTPUTS = 4


class Loaded:
    """The objects of one loaded model, by path."""

    def __init__(self, saved_model: Any, folder: str) -> None:
        import tensorflow as tf
        from tensorflow.python.saved_model import load

        self._objects = saved_model.meta_graphs[0].object_graph_def
        self._children = [
            {edge.local_name: edge.node_id for edge in node.children}
            for node in self._objects.nodes
        ]
        # This is what tf.saved_model.load runs. It also gives each object by number.
        self._loader = load.Loader(
            self._objects,
            saved_model,
            folder,
            tf.train.CheckpointOptions(),
            tf.saved_model.LoadOptions(),
            None,
        )

    def paths(self) -> Iterator[tuple[str, ...]]:
        """The shortest path to each object that a user may call or look into."""
        seen = {0}
        pending: collections.deque[tuple[int, tuple[str, ...]]] = collections.deque([(0, ())])
        while pending:
            number, path = pending.popleft()
            yield path
            node = self._objects.nodes[number]
            for pair in node.saveable_objects.values():
                seen |= {pair.save_function, pair.restore_function}
            # A function's children are its traces again.
            for edge in [] if node.HasField("function") else node.children:
                if edge.node_id not in seen and edge.local_name not in _LIFE_CYCLE:
                    seen.add(edge.node_id)
                    pending.append((edge.node_id, (*path, edge.local_name)))

    def functions_at(self, path: tuple[str, ...]) -> list[Any] | None:
        """The traces of the object there, or None if there is no object."""
        number = 0
        for step in path:
            if step not in self._children[number]:
                return None
            number = self._children[number][step]
        kind = self._objects.nodes[number].WhichOneof("kind")
        if kind == "function":
            return list(self._loader.get(number).concrete_functions)
        return [self._loader.get(number)] if kind == "bare_concrete_function" else []


def input_specs(function: Any) -> list[Any]:
    import tensorflow as tf

    leaves = tf.nest.flatten(function.structured_input_signature)
    return [leaf for leaf in leaves if isinstance(leaf, tf.TypeSpec)]


def interface_of(function: Any) -> object:
    """What a caller can see of it without running it."""
    from tensorflow.python.saved_model.nested_structure_coder import encode_structure

    structures = function.structured_input_signature, function.structured_outputs
    return encode_structure(structures), [each.shape for each in _outputs_of(function)]


def is_differentiable(function: Any) -> bool:
    floats = [each for each in function.inputs if each.dtype.is_floating]
    return any(each.dtype.is_floating for each in _outputs_of(function)) and bool(
        floats or function.trainable_variables
    )


def outputs_and_state(function: Any, inputs: list[Any]) -> Results:
    with _variables_put_back(function):
        results = {f"output {i}": each for i, each in enumerate(_call(function, inputs))}
        results |= {
            f"variable {i} ({each.name})": each.read_value()
            for i, each in enumerate(function.variables)
        }
    return _as_arrays(results)


def gradients(function: Any, inputs: list[Any]) -> Results:
    """Of each output alone, since one that is left out can turn None into zeros or NaN."""
    import tensorflow as tf

    tensors = tf.nest.flatten(inputs, expand_composites=True)
    sources = {f"input {i}": each for i, each in enumerate(tensors) if each.dtype.is_floating}
    sources |= {
        f"variable {i} ({each.name})": each for i, each in enumerate(function.trainable_variables)
    }
    floats = [i for i, each in enumerate(_outputs_of(function)) if each.dtype.is_floating]
    targets = {f"output {i}": [i] for i in floats[:_MOST_SEPARATE_OUTPUTS]}
    if len(floats) > _MOST_SEPARATE_OUTPUTS:
        targets["all outputs"] = floats
    results = {}
    for target, positions in targets.items():
        with _variables_put_back(function):
            # A persistent tape would make TensorFlow build gradients of every order.
            with tf.GradientTape() as tape:
                tape.watch(list(sources.values()))
                outputs = _call(function, inputs)
            ys = [outputs[i] for i in positions]
            # Ones would hide a fault under a softmax or a normalization.
            weights = [
                tf.cast(tf.random.stateless_normal(y.shape, [1, i]), y.dtype)
                for i, y in enumerate(ys)
            ]
            for source, gradient in tape.gradient(ys, sources, weights).items():
                results[f"the gradient of {target} for {source}"] = gradient
    return _as_arrays(results)


def _outputs_of(function: Any) -> list[Any]:
    """Taking a gradient appends others."""
    import tensorflow as tf

    declared = tf.nest.flatten(function.structured_outputs, expand_composites=True)
    return list(function.outputs[: sum(each is not None for each in declared)])


def _call(function: Any, inputs: list[Any]) -> list[Any]:
    import tensorflow as tf

    result = function._call_flat(
        tf.nest.flatten(inputs, expand_composites=True), function.captured_inputs
    )
    return [each for each in tf.nest.flatten(result, expand_composites=True) if tf.is_tensor(each)]


def _as_arrays(tensors: dict[str, Any]) -> Results:
    import numpy as np
    import tensorflow as tf

    def as_array(tensor: Any) -> Any:
        tensor = tf.convert_to_tensor(tensor)
        return np.asarray(tensor.numpy(), object if tensor.dtype == tf.string else None)

    return {name: None if tensor is None else as_array(tensor) for name, tensor in tensors.items()}


@contextlib.contextmanager
def _variables_put_back(function: Any) -> Iterator[None]:
    saved = [(each, each.read_value()) for each in function.variables]
    try:
        yield
    finally:
        for variable, value in saved:
            variable.assign(value)
