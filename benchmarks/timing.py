"""Timing contenders in turn, so that a machine's slow spells fall on all of them alike."""

import contextlib
import multiprocessing
import statistics
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import psutil
from tqdm import tqdm

from ifactor_jax.errors import RunError

Row = dict[str, Any]


class Work(NamedTuple):
    """Something to time."""

    run: Callable[[], float]  # returns, once it is done, how many units it did
    describe: Callable[[], Row] = dict  # called at the end


class Contender:
    """Work that is built and warmed up at once, and then timed on request."""

    def __init__(self, make: Callable[[], Work], least_seconds: float = 1.0) -> None:
        started = time.perf_counter()
        self._work, self._least_seconds = make(), least_seconds
        self._first_units = self._work.run()
        self._first_seconds = time.perf_counter() - started
        self._rates: list[float] = []

    def measure(self) -> None:
        started, units, seconds = time.perf_counter(), 0.0, 0.0
        while seconds <= self._least_seconds:
            units += self._work.run()
            seconds = time.perf_counter() - started
        self._rates.append(units / seconds)

    def row(self, unit: str) -> Row:
        """`compile_seconds` is all that the first run took beyond a later one, set-up included."""
        rate = statistics.median(self._rates)
        return self._work.describe() | {
            f"{unit}_per_second": rate,
            "spread": [min(self._rates), max(self._rates)],
            "compile_seconds": max(0.0, self._first_seconds - self._first_units / rate),
        }


class Apart:
    """A `Contender` in its own process, with its own memory, allocator and threads."""

    def __init__(self, name: str, pipe: Connection) -> None:
        self._name, self._pipe = name, pipe
        self._reply()

    def measure(self) -> None:
        self._pipe.send(("measure",))
        self._reply()

    def row(self, unit: str) -> Row:
        self._pipe.send(("row", unit))
        return self._reply()

    def _reply(self) -> Any:
        try:
            reply = self._pipe.recv()
        except (EOFError, ConnectionError):
            raise RunError(f"The process of {self._name} died. Is memory short?") from None
        if isinstance(reply, str):
            raise RunError(f"{self._name} failed:\n{reply}")
        return reply


@contextlib.contextmanager
def apart(name: str, make: Callable[[], Work]) -> Iterator[Apart]:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(theirs, make))
    process.start()
    theirs.close()
    try:
        yield Apart(name, ours)
    finally:
        ours.close()
        process.join(10)
        process.kill()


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


def _serve(pipe: Connection, make: Callable[[], Work]) -> None:
    try:
        contender = Contender(make)
        pipe.send(None)
        while True:
            method, *arguments = pipe.recv()
            pipe.send(getattr(contender, method)(*arguments))
    except (EOFError, ConnectionError, KeyboardInterrupt):
        return
    except Exception:
        pipe.send(traceback.format_exc())
