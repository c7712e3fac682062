"""The ways into a main graph: its signatures, and the nodes that the user names."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from tf_plugin._models.signatures import tensors_of
from tf_plugin._verify.code import Facts, facts_from
from tf_plugin._verify.models import Model


class Entry(NamedTuple):
    inputs: dict[str, list[str]]  # the tensors of each
    outputs: dict[str, str]
    declared: dict[str, Any]  # the specs of the inputs that a signature declares

    @property
    def feeds(self) -> list[str]:
        return [tensor for tensors in self.inputs.values() for tensor in tensors]

    def facts(self, model: Model) -> Facts:
        fetches = list(self.outputs.values())
        return facts_from(functools.partial(model.program.unfold_graph, fetches, self.feeds))

    def feeding(self, feeds: Sequence[str]) -> "Entry":
        tensors = {name.removesuffix(":0"): name if ":" in name else f"{name}:0" for name in feeds}
        more = {name: [tensor] for name, tensor in tensors.items() if tensor not in self.feeds}
        return self._replace(inputs=self.inputs | more)


def of_signature(signature: Any) -> Entry:
    outputs = {
        f"output {key}" + (f"[{part}]" if part else ""): tensor
        for key, info in sorted(signature.outputs.items())
        for part, tensor in enumerate(tensors_of(info))
    }
    inputs = {name: tensors_of(info) for name, info in sorted(signature.inputs.items())}
    return Entry(inputs, outputs, _specs_of(signature.inputs))


def of_outputs(model: Model, outputs: Sequence[str]) -> Entry:
    """Its inputs are the placeholders that the outputs need."""
    entry = Entry({}, {f"output {name}": name for name in outputs}, {})
    return entry.feeding(sorted(entry.facts(model).placeholders))


def declaration_of(signature: Any) -> object:
    return _specs_of(signature.inputs), _specs_of(signature.outputs), signature.method_name


def _specs_of(infos: Any) -> dict[str, Any]:
    import tensorflow as tf
    from tensorflow.core.protobuf.struct_pb2 import StructuredValue
    from tensorflow.python.saved_model.nested_structure_coder import decode_proto

    def spec_of(name: str, info: Any) -> Any:
        if info.HasField("composite_tensor"):
            return decode_proto(StructuredValue(type_spec_value=info.composite_tensor.type_spec))
        shape, dtype = tf.TensorShape(info.tensor_shape), tf.as_dtype(info.dtype).base_dtype
        return (
            tf.SparseTensorSpec(shape, dtype)
            if info.HasField("coo_sparse")
            else tf.TensorSpec(shape, dtype, name)
        )

    return {name: spec_of(name, infos[name]) for name in sorted(infos)}
