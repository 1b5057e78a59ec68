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
    # In a CUDA graph a kernel has only its own name, which is that of the first fusion like it.
    known |= {re.sub(r"\W", "_", name): x for name, x in known.items()}
    seconds, kernels, by_name = (collections.Counter[str]() for _ in range(3))
    part = "other"
    for event in events:
        name = dict(event.stats).get("hlo_op")
        operation = known.get(name or "") or known.get(event.name)
        if not name or (operation and operation.kind in _CONTAINERS):
            continue
        if operation:  # a library's kernel in a graph counts with the one before it
            part = part_of(operation.scope)
        share = event.duration_ns / 1e9 / units
        seconds.update({part: share})
        kernels.update({part: 1 / units})
        by_name.update({f"{part}: {event.name[:60]}": share})
    return {
        "part_seconds": dict(seconds.most_common()),
        "part_kernels": {part: round(kernels[part]) for part, _ in seconds.most_common()},
        "slowest_kernels": dict(by_name.most_common(_SLOWEST)),
    }
