"""Runs signatures as a server does: in a Session, through the main graph."""

import contextlib
import functools
import os
from collections.abc import Iterator, Sequence
from typing import Any

from tf_plugin._models.signatures import tensors_of
from tf_plugin._verify.comparison import Results


def specs_of(infos: Any) -> dict[str, Any]:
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


def as_meta_graph(graph_def: Any, outputs: Sequence[str]) -> Any:
    """A frozen graph with one signature, from its placeholders to `outputs`."""
    import tensorflow as tf

    meta_graph = tf.compat.v1.MetaGraphDef(graph_def=graph_def)
    signature = meta_graph.signature_def["outputs"]
    for node in graph_def.node:
        if node.op == "Placeholder":
            info = signature.inputs[node.name]
            info.name, info.dtype = f"{node.name}:0", node.attr["dtype"].type
            shape = (
                node.attr["shape"].shape
                if "shape" in node.attr
                else tf.TensorShape(None).as_proto()
            )
            info.tensor_shape.CopyFrom(shape)
    for name in outputs:
        info = signature.outputs[name]
        info.name, info.dtype = name if ":" in name else f"{name}:0", tf.float32.as_datatype_enum
    return meta_graph


class Served:
    """One MetaGraph in a Session. `folder` is None for a frozen graph."""

    def __init__(self, session: Any, meta_graph: Any, folder: str | None) -> None:
        import tensorflow as tf

        self._session = session
        self._meta_graph = meta_graph
        self._variables = None if folder is None else os.path.join(folder, "variables", "variables")
        with session.graph.as_default():
            if folder is None:
                tf.import_graph_def(meta_graph.graph_def, name="")
            else:
                tf.compat.v1.saved_model.load(session, meta_graph.meta_info_def.tags, folder)
            self._state = {
                f"variable {each.name}": each for each in tf.compat.v1.global_variables()
            }

    def runner(self, name: str) -> functools.partial[Results]:
        return functools.partial(self._run, self._meta_graph.signature_def[name])

    def _run(self, signature: Any, inputs: list[Any]) -> Results:
        import numpy as np
        import tensorflow as tf

        saver = self._meta_graph.saver_def
        if saver.restore_op_name and tf.io.gfile.exists(f"{self._variables}.index"):
            self._session.run(saver.restore_op_name, {saver.filename_tensor_name: self._variables})
        names = [
            tensor for _, info in sorted(signature.inputs.items()) for tensor in tensors_of(info)
        ]
        values = [each.numpy() for each in tf.nest.flatten(inputs, expand_composites=True)]
        fetches = {
            f"output {key}" + (f"[{part}]" if part else ""): tensor
            for key, info in signature.outputs.items()
            for part, tensor in enumerate(tensors_of(info))
        }
        results = self._session.run(fetches, dict(zip(names, values, strict=True)))
        results |= self._session.run(self._state)
        return {
            name: np.asarray(value, object if isinstance(value, bytes) else None)
            for name, value in results.items()
        }


@contextlib.contextmanager
def new_session() -> Iterator[Any]:
    import tensorflow as tf

    session = tf.compat.v1.Session(
        graph=tf.Graph(), config=tf.compat.v1.ConfigProto(allow_soft_placement=True)
    )
    with contextlib.closing(session):
        yield session
