"""Finds the line of the user's code that made a node."""

import functools
import linecache
import os
import re
import site
import sys
import sysconfig
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

Frame = tuple[str, int]

# What TensorFlow puts between a loop or a branch and the names of its body, as it lowers them.
_BODY = re.compile(r"(?:body|cond|then|else|branch\d+)/_\d+/")


@dataclass(frozen=True)
class SourceLine:
    file: str
    line: int
    text: str

    def __str__(self) -> str:
        is_below = self.file.startswith(os.getcwd() + os.sep)
        return f"{os.path.relpath(self.file) if is_below else self.file}:{self.line}"


@functools.cache
def _is_users(file: str) -> bool:
    libraries = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    libraries.append(os.path.dirname(os.path.dirname(__file__)))
    is_library = file.startswith(tuple(each + os.sep for each in libraries))
    is_made_up = "__autograph_generated" in file or file.startswith(("<frozen", "<string"))
    return not (is_library or is_made_up or re.search("/(site|dist)-packages/", file))


def users_frames(frames: Iterable[Any]) -> list[Frame]:
    """The outermost comes first."""
    return [(each.filename, each.lineno) for each in frames if _is_users(each.filename)]


def current_line() -> Frame | None:
    frame: Any = sys._getframe()
    while frame is not None and not _is_users(frame.f_code.co_filename):
        frame = frame.f_back
    return frame and (frame.f_code.co_filename, frame.f_lineno)


def as_line(frame: Frame) -> SourceLine:
    return SourceLine(os.path.abspath(frame[0]), frame[1], linecache.getline(*frame).strip())


def lines_of(
    graph: Any, nodes: Sequence[str], twins: Sequence[str], caller: Frame | None = None
) -> list[SourceLine]:
    """Where the work is asked for, after where its twin is, if it has one."""
    for index, name in enumerate(nodes):
        stacks = [_stack_of(each, graph) for each in [*twins[index : index + 1], name]]
        if all(stacks):
            parting = (pair for pair in zip(*stacks, strict=False) if len(set(pair)) > 1)
            frames = next(parting, [stack[-1] for stack in stacks])
            return list(map(as_line, sorted(frames)))
    return [as_line(caller)] * (2 if twins else 1) if caller else []


def _stack_of(name: str, graph: Any) -> list[Frame]:
    """`name` is as it stands once calls are inlined: that of the call, then that in the callee."""
    parts = name.split("/")
    for count in range(len(parts), 0, -1):
        try:
            op = graph.get_operation_by_name("/".join(parts[:count]))
        except (KeyError, ValueError):
            continue
        rest = "/".join(parts[count:])
        rest = rest[body.end() :] if (body := _BODY.match(rest)) else rest
        if not rest or _callee_names(op):
            inner = (_stack_of(rest, callee) for callee in _callees(op))
            below = next(filter(None, inner), []) if rest else []
            outer = users_frames(op.traceback or ())
            return outer + [frame for frame in below if frame not in outer]
    return []


def _callee_names(op: Any) -> list[str]:
    attrs = op.node_def.attr.values()
    return sorted(each.name for attr in attrs for each in (attr.func, *attr.list.func) if each.name)


def _callees(op: Any) -> list[Any]:
    """Those that were traced. A graph that is made from a FunctionDef knows no lines."""
    functions = map(op.graph._get_function, _callee_names(op))
    return [graph for each in functions if (graph := getattr(each, "_cached_graph", None))]
