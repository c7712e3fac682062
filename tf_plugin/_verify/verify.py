"""Pairs the signatures and functions of two models, and checks each pair."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from tf_plugin._models.files import (
    find_model_file,
    folder_of,
    is_saved_model,
    read_model,
)
from tf_plugin._models.parts import open_whole_model
from tf_plugin._models.signatures import public_signatures
from tf_plugin._runtime.hooks import switched
from tf_plugin._verify import functions, signatures
from tf_plugin._verify.comparison import Pair, check, first_line
from tf_plugin._verify.findings import Check, Verification
from tf_plugin._verify.inputs import Inputs

TOLERANCE = 1e-4


@dataclass(frozen=True)
class Plan:
    inputs: Inputs
    outputs: list[str]  # of a GraphDef
    signatures_only: bool
    tolerance: float = TOLERANCE


class _Model(NamedTuple):
    proto: Any
    folder: str | None  # None for a GraphDef
    meta_graphs: dict[str, Any]  # by their tags


def verify_models(
    before: str, after: str, plan: Plan, progress: Callable[[str], None]
) -> Verification:
    old, new = _read(before, plan), _read(after, plan)
    if (old.folder is None) != (new.folder is None):
        raise ValueError(f"of {before} and {after}, one is a SavedModel and the other a GraphDef")
    checks = []
    with switched(on=False):
        for tags in old.meta_graphs:
            progress("Loading both models in Sessions")
            for each in _check_signatures(old, new, tags, plan):
                checks.append(each)
                progress(f"Checked {each.subject}")
        if old.folder is not None and old.proto.meta_graphs[0].HasField("object_graph_def"):
            progress("Loading both models in Python")
            for each in _check_functions(old, new, plan):
                checks.append(each)
                progress(f"Checked {len(checks)}: {each.subject}")
    verification = Verification(tuple(checks), plan.tolerance)
    if verification.having("passed") and not verification.having("failed"):
        plan.inputs.check_all_used()
    return verification


def _read(path: str, plan: Plan) -> _Model:
    file = find_model_file(path)
    open_whole_model(file, plan.outputs)
    proto = read_model(file)
    if not is_saved_model(file):
        return _Model(proto, None, {"": signatures.as_meta_graph(proto, plan.outputs)})
    by_tags = {",".join(sorted(each.meta_info_def.tags)): each for each in proto.meta_graphs}
    return _Model(proto, folder_of(file), by_tags)


def _load_both(subject: str, old: Callable[[], Any], new: Callable[[], Any]) -> list[Any] | Check:
    loaded = []
    for load in (old, new):
        try:
            loaded.append(load())
        except Exception as error:  # Loaders raise errors of many types.
            if loaded:
                return Check(subject, "failed", f"the model does not load ({first_line(error)})")
            return Check(subject, "unchecked", f"the original does not load ({first_line(error)})")
    return loaded


def _check_signatures(old: _Model, new: _Model, tags: str, plan: Plan) -> Iterator[Check]:
    suffix = f" of MetaGraph {tags}" if len(old.meta_graphs) > 1 else ""
    if tags not in new.meta_graphs:
        yield Check(f"MetaGraph {tags}", "failed", "it is missing")
        return
    wanted, present = (public_signatures(each.meta_graphs[tags]) for each in (old, new))
    if not wanted:
        return
    with signatures.new_session() as first, signatures.new_session() as second:
        served = _load_both(
            f"signatures{suffix}",
            lambda: signatures.Served(first, old.meta_graphs[tags], old.folder),
            lambda: signatures.Served(second, new.meta_graphs[tags], new.folder),
        )
        if isinstance(served, Check):
            yield served
            return
        for name, definition in wanted.items():
            subject = "the outputs" if old.folder is None else f"signature {name}{suffix}"
            if name not in present:
                yield Check(subject, "failed", "it is missing")
                continue
            specs, others = (
                signatures.specs_of(each.inputs) for each in (definition, present[name])
            )
            if specs != others or signatures.specs_of(definition.outputs) != signatures.specs_of(
                present[name].outputs
            ):
                yield Check(subject, "failed", "its inputs or outputs are declared differently")
                continue
            pair = Pair(subject, served[0].runner(name), served[1].runner(name))
            yield check(
                pair,
                plan.inputs.candidates(name, list(specs.values()), strict=True),
                plan.tolerance,
            )


def _check_functions(old: _Model, new: _Model, plan: Plan) -> Iterator[Check]:
    loaded = _load_both(
        "functions",
        *(functools.partial(functions.Loaded, each.proto, str(each.folder)) for each in (old, new)),
    )
    if isinstance(loaded, Check):
        yield loaded
        return
    checked = set()
    for path in loaded[0].paths():
        traces, others = (each.functions_at(path) for each in loaded)
        if not traces or (plan.signatures_only and path[0] != "signatures"):
            continue
        name = ".".join(path)
        if others is None or len(others) != len(traces):
            yield Check(f"function {name}", "failed", "it is missing, or has other traces")
            continue
        for index, (trace, other) in enumerate(zip(traces, others, strict=True)):
            if (trace.name, other.name) not in checked:
                checked.add((trace.name, other.name))
                subject = f"function {name}" + (f" (trace {index})" if len(traces) > 1 else "")
                yield from _check_trace(subject, path[-1], trace, other, plan)


def _check_trace(subject: str, name: str, old: Any, new: Any, plan: Plan) -> Iterator[Check]:
    if functions.interface_of(old) != functions.interface_of(new):
        yield Check(subject, "failed", "its inputs or outputs are declared differently")
        return
    parts = [(subject, functions.outputs_and_state)]
    if functions.is_differentiable(old) and not plan.signatures_only:
        parts.append((f"gradients of {subject}", functions.gradients))
    for title, run in parts:
        pair = Pair(
            title,
            functools.partial(run, old),
            functools.partial(run, new),
            run is functions.gradients,
        )
        yield check(
            pair,
            plan.inputs.candidates(name, functions.input_specs(old), strict=False),
            plan.tolerance,
        )
