"""Reads a SavedModel or a GraphDef from a file, or says why it cannot."""

import contextlib
import io
import os
import re
from collections.abc import Iterator
from typing import Any

from tf_plugin._loader import native

_PROTO_LIMIT = 2**31 - 1
MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt", "saved_model.cpb")

_EXPORT = 'load it and call model.export("folder") to get a SavedModel'
_OTHER_FORMATS = {
    ".keras": f"a Keras file: {_EXPORT}",
    ".h5": f"a Keras HDF5 file: {_EXPORT}",
    ".hdf5": f"a Keras HDF5 file: {_EXPORT}",
    ".tflite": "a TFLite model: use the SavedModel that it was converted from",
    ".cpb": "a chunked SavedModel, which is not supported: export it as saved_model.pb",
}
# An .index file stands for its checkpoint, whose checksums it holds.
_MODEL_SUFFIXES = (
    *_OTHER_FORMATS,
    *(".index", ".ckpt", ".meta", ".onnx", ".pt", ".pth", ".safetensors", ".gguf", ".mlmodel"),
)
_GRAPH_DEF_START = re.compile(
    # The first node's tag and length, its name, and the tag of its op; or the same as text.
    rb"(\n[\x80-\xff]*[\x00-\x7f]){2}[^\x00-\x1f]+\x12"
    rb"|(\xef\xbb\xbf)?(\s|#.*\n)*(node\s*:?\s*\{\s*(name|op)|versions\s*\{\s*producer)\s*:"
)


def read_model(path: str) -> Any:
    """A SavedModel or GraphDef proto. Any problem is a one-line ValueError."""
    import tensorflow as tf

    path = find_model_file(path)
    with as_one_line("read", path), tf.io.gfile.GFile(path, "rb") as file:
        return _parse(path, file.read())


def open_model(path: str) -> Any:
    """The native form of a file that `find_model_file` gave."""
    import tensorflow as tf

    is_graph_def = not is_saved_model(path)
    if not is_text(path):
        with as_one_line("read", path), tf.io.gfile.GFile(path, "rb") as file:
            if (model := native().ModelFile.read(file, is_graph_def)) is not None:
                return model
    proto = read_model(path)  # Of a binary file, this says what is wrong with it.
    if isinstance(proto, tf.compat.v1.GraphDef) != is_graph_def:
        raise ValueError(
            f"{path} holds a SavedModel: name it saved_model{os.path.splitext(path)[1]}, and keep "
            "it beside its variables folder"
            if is_graph_def
            else f"{path} holds a GraphDef, not a SavedModel: give it another name"
        )
    model = native().ModelFile.read(io.BytesIO(proto.SerializeToString()), is_graph_def)
    if model is None:
        raise ValueError(f"{path} holds no graph: export the model again")
    return model


def find_model_file(path: str) -> str:
    """The file that holds a model's graph. Refuses what it can without reading it all."""
    import tensorflow as tf

    with as_one_line("read", path):
        path = _find_file(path) if tf.io.gfile.isdir(path) else path
        size = tf.io.gfile.stat(path).length
    if (kind := _OTHER_FORMATS.get(os.path.splitext(path)[1].lower())) is not None:
        raise ValueError(f"{path} is {kind}")
    if size > _PROTO_LIMIT:
        raise ValueError(
            f"{path} is over protobuf's limit of 2 GB: export it with its large constants "
            "as variables"
        )
    if size == 0:
        raise ValueError(f"{path} is empty: copy or export it again")
    refuse_lfs_pointer(path)
    return path


def is_saved_model(file: str) -> bool:
    return os.path.basename(file) in MODEL_FILES


def starts_as_graph_def(file: str) -> bool:
    """Goes by the first bytes, so a truncated one counts."""
    import tensorflow as tf

    with tf.io.gfile.GFile(file, "rb") as opened:
        return _GRAPH_DEF_START.match(opened.read(4096)) is not None


def is_model_file(file: str) -> bool:
    """Whether it holds a graph or weights, in any well-known format."""
    return (
        is_saved_model(file) or file.lower().endswith(_MODEL_SUFFIXES) or starts_as_graph_def(file)
    )


def folder_of(file: str) -> str:
    return os.path.dirname(file) or os.curdir


def is_text(path: str) -> bool:
    return path.lower().endswith(("txt", ".textproto"))


def refuse_lfs_pointer(path: str) -> None:
    import tensorflow as tf

    mark = b"version https://git-lfs"
    with as_one_line("read", path), tf.io.gfile.GFile(path, "rb") as file:
        if file.read(len(mark)) == mark:
            raise ValueError(f"{path} is a Git LFS pointer: run `git lfs pull` to get the model")


@contextlib.contextmanager
def as_one_line(verb: str, path: str) -> Iterator[None]:
    """Turns the errors of `tf.io.gfile` into ValueErrors."""
    import tensorflow as tf

    try:
        yield
    except tf.errors.OpError as error:
        if verb == "read" and isinstance(error, tf.errors.NotFoundError):
            raise ValueError(f"{path} does not exist") from None
        raise ValueError(f"cannot {verb} {path}: {error.message.splitlines()[0]}") from None


def _find_file(folder: str) -> str:
    import tensorflow as tf

    names = [name.rstrip("/") for name in tf.io.gfile.listdir(folder)]
    for name in MODEL_FILES:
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

    problems = []
    # A copied saved_model.pb can have any name, so the name only says which to try first.
    kinds = [GraphDef, SavedModel]
    for kind in reversed(kinds) if is_saved_model(path) else kinds:
        try:
            if is_text(path):
                proto = text_format.Parse(data.decode("utf-8-sig"), kind())
            else:
                proto = kind.FromString(data)
        except (message.DecodeError, text_format.ParseError, UnicodeDecodeError) as error:
            problems.append(str(error).splitlines()[0][:200])
            continue
        if proto.meta_graphs if kind is SavedModel else proto.node or proto.library.function:
            return proto
        problems.append("it holds no graph")
    form = "text" if is_text(path) else "binary"
    raise ValueError(
        f"{path} is truncated, or is not a {form} SavedModel or GraphDef ({problems[0]}): "
        "copy or export it again"
    )
