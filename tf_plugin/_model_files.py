"""Reads a SavedModel or a GraphDef from a file, or says why it cannot."""

import os
from typing import Any

_PROTO_LIMIT = 2**31 - 1
_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt", "saved_model.cpb")

_EXPORT = 'load it and call model.export("folder") to get a SavedModel'
_OTHER_FORMATS = {
    ".keras": f"a Keras file: {_EXPORT}",
    ".h5": f"a Keras HDF5 file: {_EXPORT}",
    ".hdf5": f"a Keras HDF5 file: {_EXPORT}",
    ".tflite": "a TFLite model: use the SavedModel that it was converted from",
    ".cpb": "a chunked SavedModel, which is not supported: export it as saved_model.pb",
}


def read_model(path: str) -> Any:
    """A SavedModel or GraphDef proto. Any problem is a one-line ValueError."""
    import tensorflow as tf

    try:
        path = _find_file(path) if tf.io.gfile.isdir(path) else path
        size = tf.io.gfile.stat(path).length
        if (kind := _OTHER_FORMATS.get(os.path.splitext(path)[1].lower())) is not None:
            raise ValueError(f"{path} is {kind}")
        if size > _PROTO_LIMIT:
            raise ValueError(f"{path} is over protobuf's limit of 2 GB")
        with tf.io.gfile.GFile(path, "rb") as file:
            return _parse(path, file.read())
    except tf.errors.NotFoundError:
        raise ValueError(f"{path} does not exist") from None
    except tf.errors.OpError as error:
        raise ValueError(f"cannot read {path}: {error.message.splitlines()[0]}") from None


def _find_file(folder: str) -> str:
    import tensorflow as tf

    names = [name.rstrip("/") for name in tf.io.gfile.listdir(folder)]
    for name in _MODEL_FILES:
        if name in names:
            return os.path.join(folder, name)
    if versions := [name for name in names if name.isdecimal()]:
        newest = os.path.join(folder, max(versions, key=int))
        raise ValueError(f"{folder} is a folder of model versions: name one, such as {newest}")
    raise ValueError(f"{folder} is not a SavedModel: it has no saved_model.pb or saved_model.pbtxt")


def _parse(path: str, data: bytes) -> Any:
    from google.protobuf import message, text_format
    from tensorflow.core.framework.graph_pb2 import GraphDef
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    if not data.strip():
        raise ValueError(f"{path} is empty")
    if data.startswith(b"version https://git-lfs"):
        raise ValueError(f"{path} is a Git LFS pointer: run `git lfs pull` to get the model")
    is_text = path.lower().endswith(("txt", ".textproto"))
    problems = []
    # A copied saved_model.pb can have any name, so the name only says which to try first.
    kinds = [GraphDef, SavedModel]
    for kind in reversed(kinds) if os.path.basename(path) in _MODEL_FILES else kinds:
        try:
            if is_text:
                proto = text_format.Parse(data.decode("utf-8-sig"), kind())
            else:
                proto = kind.FromString(data)
        except (message.DecodeError, text_format.ParseError, UnicodeDecodeError) as error:
            problems.append(str(error).splitlines()[0][:200])
            continue
        if proto.meta_graphs if kind is SavedModel else proto.node or proto.library.function:
            return proto
        problems.append("it holds no graph")
    form = "text" if is_text else "binary"
    raise ValueError(
        f"{path} is truncated, or is not a {form} SavedModel or GraphDef ({problems[0]})"
    )
