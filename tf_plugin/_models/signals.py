"""Makes sure that a clean-up runs, whenever a signal stops the process."""

import contextlib
import ctypes
import os
import signal
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any, NoReturn, TypeVar

T = TypeVar("T")

_STOPS = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT)
_SECONDS_FOR_THE_MAIN_THREAD = 1.2


def run_guarded(
    work: Callable[[], T],
    commit: Callable[[], None] = lambda: None,
    clean_up: Callable[[], None] = lambda: None,
    *,
    exits: bool = False,
) -> T:
    """Runs `work`, then `commit` unless it failed or was stopped, and then always `clean_up`.

    Signals wait during the last two, and then do what they would have done. With `exits`, one
    that has no handler raises SystemExit. `clean_up` may run twice, and in any thread.

    This is no context manager, since a signal can strike before an `__exit__` has begun.
    """
    if threading.current_thread() is not threading.main_thread():  # It may set no handlers.
        return _Guard(exits).run(work, commit, clean_up)
    if _installed:
        outer = _installed[0]
        try:
            return outer.run(work, commit, clean_up)
        finally:
            outer.resume()
    guard = _Guard(exits)
    try:
        guard.install()
        return guard.run(work, commit, clean_up)
    finally:
        guard.uninstall()
        guard.resume()


class _Guard:
    def __init__(self, exits: bool) -> None:
        self._exits = exits
        self._usual: dict[int, Any] = {}
        self._clean_ups: list[Callable[[], None]] = []
        self._holding = True
        self._held: list[int] = []
        # What a handler raised. A __del__ or a library may swallow it, or wrap it.
        self._stop: BaseException | None = None
        self._finishing = threading.RLock()
        self._watcher: _Watcher | None = None

    def install(self) -> None:
        _installed.append(self)
        for number in _STOPS:
            usual = signal.getsignal(number)
            # Python reports the default for a handler that native code has set.
            if callable(usual) or not ctypes.pythonapi.PyOS_getsig(number):
                self._usual[number] = usual
                signal.signal(number, self._handle)
        self._watcher = _Watcher(set(filter(self._is_fatal, self._usual)), self._die)

    def uninstall(self, forked: bool = False) -> None:
        _installed.clear()
        if self._watcher is not None:
            self._watcher.close(forked)
        for number, usual in self._usual.items():
            if signal.getsignal(number) == self._handle:  # A handler may have set another.
                signal.signal(number, usual)

    def run(
        self, work: Callable[[], T], commit: Callable[[], None], clean_up: Callable[[], None]
    ) -> T:
        self._holding = True
        self._clean_ups.append(clean_up)
        try:
            try:
                self.resume()
                result = work()
            finally:
                self._holding = True
            if self._stop is None:
                with self._finishing:
                    commit()
            return result
        finally:
            self._holding = True
            with self._finishing:
                self._clean_ups.pop()()

    def resume(self) -> None:
        self._holding = False
        with contextlib.ExitStack() as handlers:  # All run, even if one raises.
            while self._held:
                handlers.callback(self._handle, self._held.pop(), None)
        if self._stop is not None:
            raise self._stop

    def _is_fatal(self, number: int) -> bool:
        usual = self._usual[number]
        return usual is signal.SIG_DFL or (self._exits and usual is signal.default_int_handler)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if self._holding:
            self._held.append(number)
        elif not self._is_fatal(number):
            try:
                self._usual[number](number, frame)
            except BaseException as stop:
                self._stop = stop
                raise
        elif self._exits:
            self._stop = self._stop or SystemExit(128 + number)
            raise self._stop
        else:
            self._holding = True
            self._die(number)

    def _die(self, number: int) -> NoReturn:
        with self._finishing:
            try:
                for clean_up in reversed(self._clean_ups):
                    clean_up()
            finally:
                ctypes.pythonapi.PyOS_setsig(number, None)  # The default, from any thread.
                signal.raise_signal(number)
                os._exit(128 + number)  # A container's first process is immune to that.


class _Watcher:
    """Calls `die` if a signal does not end the work, as when a model never returns to Python."""

    def __init__(self, numbers: set[int], die: Callable[[int], None]) -> None:
        self._closed = threading.Event()
        self._reader, self._writer = os.pipe()
        os.set_blocking(self._writer, False)
        self._usual = signal.set_wakeup_fd(self._writer)
        self._thread = threading.Thread(target=self._watch, args=(numbers, die), daemon=True)
        self._thread.start()

    def close(self, forked: bool) -> None:
        signal.set_wakeup_fd(self._usual)
        if not forked:
            self._closed.set()
            os.write(self._writer, b"\0")
            self._thread.join()
        os.close(self._reader)
        os.close(self._writer)

    def _watch(self, numbers: set[int], die: Callable[[int], None]) -> None:
        while number := os.read(self._reader, 1)[0]:
            if self._usual != -1:  # That is how asyncio hears of signals.
                with contextlib.suppress(OSError):
                    os.write(self._usual, bytes([number]))
            if number in numbers and not self._closed.wait(_SECONDS_FOR_THE_MAIN_THREAD):
                die(number)


def _leave_to_the_parent() -> None:
    if _installed:
        _installed[0].uninstall(forked=True)


_installed: list[_Guard] = []  # at most one
os.register_at_fork(after_in_child=_leave_to_the_parent)
