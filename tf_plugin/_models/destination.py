"""Decides whether a path may be written: it is free, or it is one model and `force` is given."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

from tf_plugin._models.files import MODEL_FILES, is_model_file, starts_as_graph_def
from tf_plugin._models.publish import holds, is_local, resolved, writing

# What only a SavedModel has, even a half-written one.
_CORE = re.compile(
    r"(saved_model\.(pb|pbtxt|cpb)|fingerprint\.pb|keras_metadata\.pb|tfhub_module\.pb)(\.?tmp\w*)?"
    r"|variables(/(variables(\.index|\.data-\d+-of-\d+)?(\.temp\w*)?|variables_temp.*|checkpoint))?/?"
)
_COMPANIONS = re.compile(
    r"assets(\.extra)?(/.*)?|debug/(saved_model_debug_info\.pb)?|(.*/)?\.DS_Store", re.DOTALL
)


@dataclass(frozen=True)
class Source:
    file: str
    folder: str | None  # None for a GraphDef
    names: list[str]  # in the folder, as `list_files` gives them


def check_destination(destination: str, source: Source, force: bool) -> None:
    import tensorflow as tf

    if not destination:
        raise ValueError("the destination is empty: name a new path")
    target = resolved(destination)
    with writing(destination):
        is_folder = tf.io.gfile.isdir(target)
        if source.folder is None and is_folder:
            raise ValueError(
                f"{destination} is a folder, but a GraphDef is one file: name the file"
            )
        _check_apart(destination, source)
        if not tf.io.gfile.exists(target) or (is_folder and not tf.io.gfile.listdir(target)):
            return
        problem = _folder_problem(target, source) if is_folder else _file_problem(target, source)
    if problem is not None:
        raise ValueError(
            f"{destination} {problem}: name another place, since --force replaces only one model"
        )
    if not force:
        raise ValueError(f"{destination} exists: name another place, or replace it with --force")


def _check_apart(destination: str, source: Source) -> None:
    target, root = resolved(destination), source.folder or source.file
    for path in map(resolved, [root, *(os.path.join(root, name) for name in source.names)]):
        if holds(target, path) or holds(path, target):
            raise ValueError(
                f"{destination} overlaps the source, which is never changed: name another place"
            )
    if holds(target, os.getcwd()):
        raise ValueError(f"{destination} holds the current folder: name another place")


def _file_problem(path: str, source: Source) -> str | None:
    import tensorflow as tf

    if source.folder is not None:
        return "is a file, but a SavedModel is a folder"
    if _is_plain_file(path) and (tf.io.gfile.stat(path).length == 0 or starts_as_graph_def(path)):
        return None
    return "exists and is not a GraphDef"


def _folder_problem(folder: str, source: Source) -> str | None:
    copied, stranger, has_core = set(source.names), None, False
    for name in _walk(folder):
        path = os.path.join(folder, name)
        if _CORE.fullmatch(name):
            has_core = True
        elif _is_model(path) and not (name in copied and _is_copy(path, source, name)):
            return f"holds other models, such as {name}"
        # Removing a link loses no data.
        elif not (name in copied or _COMPANIONS.fullmatch(name) or os.path.islink(path)):
            stranger = stranger or name
    if not has_core:
        return "exists and is not a SavedModel"
    return stranger and f"holds files that are not the model's, such as {stranger}"


def _walk(folder: str) -> Iterator[str]:
    """As `list_files`, but not through links."""
    import tensorflow as tf

    for name in sorted(each.rstrip("/") for each in tf.io.gfile.listdir(folder)):
        path = os.path.join(folder, name)
        if tf.io.gfile.isdir(path) and not os.path.islink(path):
            yield f"{name}/"
            yield from (f"{name}/{below}" for below in _walk(path))
        else:
            yield name


def _is_model(path: str) -> bool:
    if os.path.islink(path) and os.path.isdir(path):
        return any(os.path.exists(os.path.join(path, file)) for file in MODEL_FILES)
    return _is_plain_file(path) and is_model_file(path)


def _is_copy(path: str, source: Source, name: str) -> bool:
    from tensorflow.python.lib.io.file_io import filecmp

    return _is_plain_file(path) and filecmp(path, os.path.join(str(source.folder), name))


def _is_plain_file(path: str) -> bool:
    """Reading a pipe or a device could block."""
    return os.path.isfile(path) if is_local(path) else not path.endswith("/")
