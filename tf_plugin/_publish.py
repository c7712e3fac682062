"""Makes a file or folder appear whole or not at all."""

import contextlib
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator

from tf_plugin._model_files import MODEL_FILES, as_one_line


def list_files(folder: str) -> list[str]:
    """Everything below `folder`, through links. A folder ends in a slash, and comes first."""
    import tensorflow as tf

    found = []
    with as_one_line("read", folder):
        for name in sorted(each.rstrip("/") for each in tf.io.gfile.listdir(folder)):
            path = os.path.join(folder, name)
            if not tf.io.gfile.isdir(path):
                found.append(name)
            elif _holds(_resolved(path), _resolved(folder)):
                raise ValueError(f"{path} is a link to a folder above it: remove it")
            else:
                found += [f"{name}/", *(f"{name}/{below}" for below in list_files(path))]
    return found


def check_destination(destination: str, sources: Iterable[str], force: bool) -> None:
    import tensorflow as tf

    if not destination:
        raise ValueError("the destination is empty: name a new path")
    target = _resolved(destination)
    for source in map(_resolved, sources):
        if _holds(target, source) or _holds(source, target):
            raise ValueError(
                f"{destination} overlaps the source, which is never changed: name another place"
            )
    if _holds(target, os.getcwd()):
        raise ValueError(f"{destination} holds the current folder: name another place")
    with as_one_line("write", destination):
        if not tf.io.gfile.exists(target):
            return
        names = tf.io.gfile.listdir(target) if tf.io.gfile.isdir(target) else None
        if names == []:
            return
        if not force:
            raise ValueError(
                f"{destination} exists: name another place, or replace it with --force"
            )
        for name in names or []:
            if any(tf.io.gfile.exists(os.path.join(target, name, file)) for file in MODEL_FILES):
                raise ValueError(
                    f"{destination} holds other models, such as {name}: name a new folder in it"
                )


@contextlib.contextmanager
def staged(destination: str) -> Iterator[str]:
    """Gives a path to write to, which becomes `destination` if the block ends well."""
    import tensorflow as tf

    target = _resolved(destination)
    parent, name = os.path.split(target)
    # Beside it, since only a rename within one file system is atomic. A server that watches
    # the parent for numbered versions passes over this name.
    workshop = os.path.join(parent, f".tf-plugin-{uuid.uuid4().hex[:12]}")
    new, old = (os.path.join(workshop, age, name) for age in ("new", "old"))
    with as_one_line("write", destination):
        try:
            for path in (new, old):
                tf.io.gfile.makedirs(os.path.dirname(path))
            yield new
            if tf.io.gfile.exists(target):
                tf.io.gfile.rename(target, old)
            tf.io.gfile.rename(new, target)
        finally:
            if tf.io.gfile.exists(old) and not tf.io.gfile.exists(target):
                tf.io.gfile.rename(old, target)
            _remove(workshop)


def _remove(folder: str) -> None:
    import tensorflow as tf

    if _is_local(folder):  # gfile would delete through links.
        shutil.rmtree(folder, ignore_errors=True)
    elif tf.io.gfile.exists(folder):
        tf.io.gfile.rmtree(folder)


def _is_local(path: str) -> bool:
    return "://" not in path


def _resolved(path: str) -> str:
    path = path.removeprefix("file://")
    return os.path.realpath(path) if _is_local(path) else path.rstrip("/")


def _holds(folder: str, path: str) -> bool:
    return (path + "/").startswith(folder.rstrip("/") + "/")
