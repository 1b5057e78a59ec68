"""Ctrl-C, SIGTERM and a terminal's hang-up, deferred until the run can be saved."""

import signal
import threading
from typing import Any, Self

from ..errors import Interrupted


class DeferredSignals:
    """A context in which a signal is only recorded, until `check` raises it.

    A second Ctrl-C acts at once. A second SIGTERM is deferred too, since launchers forward the one
    that their whole process group received.
    """

    def __init__(self) -> None:
        self.received = 0  # the signal's number
        self._handlers: dict[int, Any] = {}

    def check(self) -> None:
        if self.received:
            raise Interrupted(self.received)

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
            for number in [signal.SIGINT, signal.SIGTERM] + [signal.SIGHUP] * (not under_nohup):
                self._handlers[number] = signal.signal(number, self._receive)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    def _receive(self, number: int, _: object) -> None:
        self.received = number
        signal.signal(signal.SIGINT, self._handlers[signal.SIGINT])
