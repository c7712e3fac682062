"""Rewrites a SavedModel or a frozen GraphDef on disk."""

import dataclasses
import functools
import io
import os
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NoReturn

from tf_plugin._loader import native
from tf_plugin._models.archives import pack
from tf_plugin._models.destination import Source, check_destination, is_archive, path_to_write
from tf_plugin._models.files import MODEL_FILES, as_one_line, folder_of, is_saved_model, is_text
from tf_plugin._models.parts import open_whole_model, outputs_of
from tf_plugin._models.publish import list_files, publish, writing
from tf_plugin._models.scratch import Scratch, with_scratch
from tf_plugin._models.sources import Found, find_source
from tf_plugin._options import Names, as_names, resolve, to_proto
from tf_plugin._remarks import Remark
from tf_plugin._rewrite.result import ModelSize, OptimizedModel
from tf_plugin._text.terminal import errors_in_one_line, printable
from tf_plugin._verify.findings import Verification
from tf_plugin._verify.given import Inputs
from tf_plugin._verify.plan import CHECK_TIMEOUT, TIMEOUT, TOLERANCE, Plan
from tf_plugin._verify.verify import verify_files

_FINGERPRINT = "fingerprint.pb"
# It describes objects and functions by number and name.
_KERAS_METADATA = "keras_metadata.pb"


@dataclass(frozen=True)
class Request:
    options: Any  # in native form
    outputs: list[str]
    feeds: list[str]
    signatures_only: bool
    force: bool
    verification: Plan | None
    progress: Callable[[str], None]


def optimize_saved_model(
    source: str | os.PathLike[str],
    destination: str | os.PathLike[str],
    *,
    outputs: str | Iterable[str] = (),
    feeds: str | Iterable[str] = (),
    signatures_only: bool = False,
    force: bool = False,
    verify: bool = False,
    inputs: Inputs = None,
    tolerance: float = TOLERANCE,
    strict: bool = False,
    timeout: float = TIMEOUT,
    check_timeout: float = CHECK_TIMEOUT,
    passes: Names = None,
    skip: Names = None,
    exclude: Names = None,
    log: bool | None = None,
    **unknown: NoReturn,
) -> OptimizedModel:
    """Writes a smaller copy of a SavedModel or a frozen GraphDef, which needs no plugin.

    `outputs` and `feeds` name the tensors that will be fetched or fed, besides placeholders and
    those of signatures; a GraphDef's default outputs are the nodes that nothing consumes. With
    `verify`, both models are run and compared first, as by `tf_plugin.verify`, whose keywords
    apply. Any problem is a ValueError, and leaves `destination` as it was.
    """
    kept, fed = as_names(outputs, "outputs"), as_names(feeds, "feeds")
    native()  # Says what to install, if anything is missing.
    resolved = resolve(to_proto(passes=passes, skip=skip, exclude=exclude, log=log, **unknown))
    with errors_in_one_line():
        plan = Plan(inputs, kept, fed, signatures_only, tolerance, strict, timeout, check_timeout)
        if not verify and (setting := plan.first_setting()) is not None:
            raise ValueError(f"{setting} is for the check: add verify=True")
        request = Request(
            resolved, kept, fed, signatures_only, force, plan if verify else None, lambda _: None
        )
        return rewrite(os.fsdecode(source), os.fsdecode(destination), request)


def rewrite(source: str, destination: str, request: Request) -> OptimizedModel:
    def work(scratch: Scratch) -> OptimizedModel:
        found = find_source(source, scratch, request.progress)
        with found.named_in_errors():
            return _rewrite(source, found, destination, request, scratch)

    return with_scratch(work)


def _rewrite(
    source: str, found: Found, destination: str, request: Request, scratch: Scratch
) -> OptimizedModel:
    import tensorflow as tf

    file = found.file
    folder = folder_of(file) if is_saved_model(file) else None
    names = [] if folder is None else list_files(folder)
    parts = Source(file, folder, names, source)
    target = path_to_write(destination, parts)
    check = functools.partial(check_destination, target, parts, request.force)
    check()

    request.progress(found.named(f"Reading {file}"))
    model = open_whole_model(file)
    outputs, on_outputs = outputs_of(model, file, request.outputs, request.feeds)
    before = model.size() | {"bytes": tf.io.gfile.stat(file).length}
    counters, notes, remarks = model.rewrite(
        request.options, outputs, request.feeds, request.signatures_only, request.progress
    )
    after = model.size()

    def write(new: str) -> Verification | None:
        nonlocal model
        request.progress(f"Writing {destination}")
        graph = new if folder is None else os.path.join(new, MODEL_FILES[0])
        _write_graph(model, graph, as_text=folder is None and is_text(destination))
        model = None  # The fingerprint and the check each read the graph again.
        after["bytes"] = tf.io.gfile.stat(graph).length
        if folder is not None:
            _copy_companions(folder, names, new, request)
        return _verified(file, graph, outputs, request, scratch)

    def write_archive(new: str) -> Verification | None:
        unpacked = os.path.join(scratch.new_folder(), "model")
        verification = write(unpacked)
        request.progress(f"Packing {destination}")
        with writing(destination):
            tf.io.gfile.copy(pack(unpacked, destination), new)
        return verification

    verification = publish(
        target, write_archive if is_archive(target) else write, check, replace=request.force
    )
    if request.options.log and after != before:
        print(
            printable(
                f"tf_plugin: {found.named(file)}: {before['nodes']} -> {after['nodes']} nodes"
            ),
            file=sys.stderr,
        )
    counts = dict(counters)
    return OptimizedModel(
        source,
        destination,
        ModelSize(**before),
        ModelSize(**after),
        counts["merged_values"],
        counts["inlined_calls"],
        counts["merged_functions"],
        counts["shared_constants"],
        counts["outlined_blocks"],
        (*found.notes, *on_outputs, *notes),
        verification,
        counts,
        tuple(Remark(*row) for row in remarks),
    )


def _write_graph(model: Any, path: str, as_text: bool) -> None:
    import tensorflow as tf

    tf.io.gfile.makedirs(os.path.dirname(path))
    with tf.io.gfile.GFile(path, "wb") as file:
        if as_text:
            from google.protobuf import text_format

            model.write(binary := io.BytesIO())
            file.write(
                text_format.MessageToBytes(tf.compat.v1.GraphDef.FromString(binary.getvalue()))
            )
        else:
            model.write(file)


def _copy_companions(folder: str, names: list[str], new: str, request: Request) -> None:
    import tensorflow as tf
    from tensorflow.python.saved_model.pywrap_saved_model import fingerprinting

    outdated = {*MODEL_FILES, _FINGERPRINT, *([_KERAS_METADATA] if request.signatures_only else [])}
    for name in names:
        if name.endswith("/"):
            tf.io.gfile.makedirs(os.path.join(new, name))
        elif name not in outdated:
            request.progress(f"Copying {name}")
            with as_one_line("copy", os.path.join(folder, name)):
                tf.io.gfile.copy(os.path.join(folder, name), os.path.join(new, name))
    with tf.io.gfile.GFile(os.path.join(new, _FINGERPRINT), "wb") as file:
        file.write(fingerprinting.CreateFingerprintDef(new))


def _verified(
    before: str, after: str, outputs: list[str], request: Request, scratch: Scratch
) -> Verification | None:
    if request.verification is None:
        return None
    plan = dataclasses.replace(request.verification, outputs=outputs)
    verification = verify_files(before, after, plan, scratch, request.progress)
    if (problem := verification.problem()) is not None:
        raise ValueError(f"nothing was written: {problem}")
    return verification
