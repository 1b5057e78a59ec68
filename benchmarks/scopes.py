"""Where a compiled program spends its time, by the named scopes of the update."""

import collections
import re
import tempfile
from collections.abc import Callable
from pathlib import Path

import jax

from .hlo import operations, part_of
from .timing import Row

_CONTAINERS = ("while", "conditional", "call")  # their time is that of the operations inside
_SLOWEST = 12


def profile(run: Callable[[], float], hlo: str) -> Row:
    """Seconds and kernels for each unit that `run` makes with the program `hlo`.

    The seconds are those of the kernels alone, without the gaps between them. A CPU runs several
    at once, so there they can sum to more than an update takes.
    """
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder, profiler_options=options):
            units = run()
        trace = jax.profiler.ProfileData.from_file(str(next(Path(folder).rglob("*.xplane.pb"))))
    planes = [x for x in trace.planes if x.name.startswith("/device:")] or trace.planes
    events = (event for plane in planes for line in plane.lines for event in line.events)
    known = operations(hlo)
    seconds, kernels = collections.Counter[str](), collections.Counter[str]()
    by_operation = collections.Counter[str]()
    for event in events:
        name = dict(event.stats).get("hlo_op")
        if name not in known or known[name].kind in _CONTAINERS:
            continue
        part, share = part_of(known[name].scope), event.duration_ns / 1e9 / units
        seconds.update({part: share})
        kernels.update({part: 1 / units})
        by_operation.update({f"{part}: {_short(name, known[name].scope)}": share})
    return {
        "part_seconds": dict(seconds.most_common()),
        "part_kernels": {part: round(kernels[part]) for part, _ in seconds.most_common()},
        "slowest_operations": dict(by_operation.most_common(_SLOWEST)),
    }


def _short(name: str, scope: str) -> str:
    return f"{'/'.join(scope.split('/')[-3:])} ({re.sub(r'[.0-9]+$', '', name)})"
