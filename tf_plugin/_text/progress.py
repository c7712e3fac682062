"""Shows what a long command is doing, on stderr."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.text import Text

from tf_plugin._text.terminal import one_line

_SECONDS_BETWEEN_LINES = 5.0


@contextlib.contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """A spinner in a terminal. In a log, a line every few seconds."""
    if sys.stderr.isatty():
        with Console(stderr=True).status("Starting") as status:
            yield lambda step: status.update(Text(one_line(step)))
        return
    last = time.monotonic()

    def log(step: str) -> None:
        nonlocal last
        if time.monotonic() - last >= _SECONDS_BETWEEN_LINES:
            print(one_line(step), file=sys.stderr, flush=True)
            last = time.monotonic()

    yield log
