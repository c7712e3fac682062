"""Finds the model in what the user names: a file, a folder, an archive or a Keras file."""

import collections
import contextlib
import os
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tf_plugin._models import archives, keras_files
from tf_plugin._models.files import (
    GRAPH_DEF_SUFFIXES,
    MODEL_FILES,
    as_one_line,
    check_readable,
    find_model_file,
    starts_as_graph_def,
)
from tf_plugin._models.scratch import Scratch

_MOST_ENTRIES = 10_000
_MOST_NAMES = 3


class Found(NamedTuple):
    file: str  # that holds the graph
    notes: tuple[str, ...] = ()
    # Temporary paths, each with the name by which the user knows it.
    aliases: tuple[tuple[str, str], ...] = ()

    def named(self, text: str) -> str:
        for path, name in reversed(self.aliases):
            text = text.replace(path, name)
        return text

    @contextlib.contextmanager
    def named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            if self.named(str(error)) == str(error):
                raise
            raise ValueError(self.named(str(error))) from None


def find_source(path: str, scratch: Scratch, progress: Callable[[str], None]) -> Found:
    import tensorflow as tf

    with as_one_line("read", path):
        is_folder = tf.io.gfile.isdir(path)
    found = Found(path)
    is_archive = not is_folder and archives.archive_format(path) is not None
    if is_archive:
        check_readable(path)
        progress(f"Unpacking {path}")
        folder = scratch.new_folder()
        archives.unpack(path, folder)
        found = Found(folder, aliases=((folder, path),))
    with found.named_in_errors():
        if (is_folder or is_archive) and (below := _model_below(found.file, is_archive)):
            note = f"The model in {path} is {found.named(below)}."
            found = found._replace(file=below, notes=(note,))
        if keras_files.is_keras_file(found.file) and not tf.io.gfile.isdir(found.file):
            check_readable(found.file)
            progress(found.named(f"Exporting {found.file}"))
            folder = keras_files.export(found.file, scratch.new_folder())
            note = found.named(f"Keras exported {found.file} as a SavedModel.")
            found = Found(folder, (*found.notes, note), (*found.aliases, (folder, found.file)))
        return found._replace(file=find_model_file(found.file))


def _model_below(top: str, is_archive: bool) -> str | None:
    """None if `top` is a model itself, or has none."""
    import tensorflow as tf

    folders: list[str] = []
    files: list[str] = []
    entries = 0
    pending = collections.deque([top])
    with as_one_line("read", top):
        while pending:
            folder = pending.popleft()
            names = sorted(name.rstrip("/") for name in tf.io.gfile.listdir(folder))
            if set(names) & set(MODEL_FILES):
                folders.append(folder)
                continue
            if (entries := entries + len(names)) > _MOST_ENTRIES:
                raise ValueError(
                    f"{top} is not a SavedModel, and has over {_MOST_ENTRIES:,} files to search: "
                    "name the model in it"
                )
            for name in (each for each in names if not each.startswith((".", "__MACOSX"))):
                path = os.path.join(folder, name)
                (pending if tf.io.gfile.isdir(path) else files).append(path)
        # A SavedModel often lies beside the file that it was made from.
        models = _distinct(folders or list(filter(_is_model_file, files)))
    versions = [name for each in folders if (name := each[len(top) :].strip("/")).isdecimal()]
    if versions and not is_archive:
        newest = os.path.join(top, max(versions, key=int))
        raise ValueError(f"{top} is a folder of model versions: name one, such as {newest}")
    if len(models) > 1:
        step = "unpack it, and name one" if is_archive else "name one"
        raise ValueError(
            f"{top} holds {len(models)} models: {step}, such as {' or '.join(models[:_MOST_NAMES])}"
        )
    return models[0] if models and models != [top] else None


def _distinct(paths: list[str]) -> list[str]:
    """A link such as `latest` leads to no other model."""
    return list({os.path.realpath(path): path for path in reversed(paths)}.values())[::-1]


def _is_model_file(path: str) -> bool:
    if keras_files.is_keras_file(path):
        return not path.lower().endswith(".weights.h5")
    return path.lower().endswith(GRAPH_DEF_SUFFIXES) and starts_as_graph_def(path)
