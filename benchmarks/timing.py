"""Timing contenders in turn, so that a machine's slow spells fall on all of them alike."""

import contextlib
import multiprocessing
import os
import statistics
import sys
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import psutil
from tqdm import tqdm

from ifactor_jax.errors import RunError

Row = dict[str, Any]

_own_contender: list["Contender"] = []  # in the process of an `Apart`


class Work(NamedTuple):
    """Something to time."""

    run: Callable[[], float]  # returns, once it is done, how many units it did
    describe: Callable[[], Row] = dict  # called at the end
    profile: Callable[[], Row] = dict  # where its time goes


class Contender:
    """Work that is built and warmed up at once, and then timed on request."""

    def __init__(self, make: Callable[[], Work], min_seconds: float = 1.0) -> None:
        started = time.perf_counter()
        self._work, self._min_seconds = make(), min_seconds
        self._first_units = self._work.run()
        self._first_seconds = time.perf_counter() - started
        self._rates: list[float] = []

    def measure(self) -> None:
        started, units, seconds = time.perf_counter(), 0.0, 0.0
        while seconds <= self._min_seconds:
            units += self._work.run()
            seconds = time.perf_counter() - started
        self._rates.append(units / seconds)

    def profile(self) -> Row:
        return self._work.profile()

    def row(self, unit: str) -> Row:
        """`compile_seconds` is all that the first run took beyond a later one, set-up included."""
        rate = statistics.median(self._rates)
        return self._work.describe() | {
            f"{unit}_per_second": rate,
            "spread": [min(self._rates), max(self._rates)],
            "compile_seconds": max(0.0, self._first_seconds - self._first_units / rate),
        }


class Apart(ProcessPoolExecutor):
    """A `Contender` in its own process, with its own memory, allocator and threads."""

    def __init__(self, name: str, make: Callable[[], Work]) -> None:
        super().__init__(1, multiprocessing.get_context("spawn"), _end_with_parent)
        self._name = name
        self._call("start", make)

    def measure(self) -> None:
        self._call("measure")

    def profile(self) -> Row:
        return self._call("profile")

    def row(self, unit: str) -> Row:
        return self._call("row", unit)

    def _call(self, method: str, *arguments: Any) -> Any:
        try:
            return self.submit(_in_own_process, method, *arguments).result()
        except BrokenExecutor:
            raise RunError(f"The process of {self._name} died. Is memory short?") from None
        except Exception as error:  # its cause is the other process's traceback
            raise RunError(f"{self._name} failed:{error.__cause__}") from None


def alternate(contenders: Mapping[str, Contender | Apart], repeats: int) -> None:
    for _ in tqdm(range(repeats), "timing", leave=False, disable=not sys.stderr.isatty()):
        for contender in contenders.values():
            contender.measure()


def peak_resident_bytes() -> int:
    """The most memory that this process has held."""
    with contextlib.suppress(OSError):
        # On Linux, getrusage would count what the parent held when it started this process.
        status = Path("/proc/self/status").read_text()
        return 1024 * int(status.split("VmHWM:")[1].split()[0])
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if psutil.MACOS else 1024)


def _end_with_parent() -> None:
    """A killed benchmark must not leave a process that holds the GPU's memory."""
    parent: Any = multiprocessing.parent_process()
    threading.Thread(target=lambda: parent.join() or os._exit(1), daemon=True).start()


def _in_own_process(method: str, *arguments: Any) -> Any:
    if method == "start":
        return _own_contender.append(Contender(*arguments))
    return getattr(_own_contender[0], method)(*arguments)
