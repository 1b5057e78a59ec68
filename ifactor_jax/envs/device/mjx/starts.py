"""The states in which a task's episodes start.

A reset takes hundreds of physics steps in some tasks, and a device would pay for one at every
step. So dm_control draws them once, and they are kept in the user's cache.
"""

import contextlib
import zipfile
from importlib.metadata import version
from typing import Any

import numpy as np

from ....common.files import cache_folder, replacing
from ....common.seeds import Purpose, derive
from ....common.trees import stacked
from ....errors import InputError
from ....records import Array
from .physics import Body

COUNTS = {Purpose.EPISODE: 2048, Purpose.EVAL_EPISODE: 256}


def starts(task: str, host: Any, purpose: Purpose) -> tuple[Body, Array]:
    """Bodies and their `sensordata`, [starts, ...], the same for every run."""
    about = (task, purpose.name, COUNTS[purpose], version("dm-control"), version("mujoco"))
    name = f"starts/{'-'.join(map(str, about))}.npz"
    unreadable = (OSError, InputError, EOFError, KeyError, ValueError, zipfile.BadZipFile)
    with contextlib.suppress(*unreadable), np.load(cache_folder() / name) as kept:
        return Body(*(kept[field] for field in Body._fields)), kept["felt"]
    bodies, felt = _drawn(host, purpose)
    with contextlib.suppress(OSError, InputError):  # a run needs no cache
        (path := cache_folder() / name).parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            np.savez(file, felt=felt, **bodies._asdict())
    return bodies, felt


def _drawn(host: Any, purpose: Purpose) -> tuple[Body, Array]:
    host.task.random.seed(derive(0, purpose, 0))
    drawn = []
    for _ in range(COUNTS[purpose]):
        host.reset()
        drawn.append((Body.of(host.physics), np.float32(host.physics.data.sensordata)))
    return stacked(drawn)
