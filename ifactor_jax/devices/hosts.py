"""Several processes that train one agent. Host 0, the leader, evaluates and writes the files."""

import atexit
import contextlib
import logging
import os
import pickle
import sys
from collections.abc import Iterator
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

from ..common import trees
from ..common.console import summary_logger
from ..errors import InputError, Interrupted, RunError

T = TypeVar("T")


@contextlib.contextmanager
def joined(coordinator: str, hosts: int | None, host: int | None) -> Iterator[None]:
    """Waits for the other hosts. Enter it before any other use of JAX."""
    options: dict[str, Any] = {}
    if coordinator != "auto":
        options = {"coordinator_address": coordinator, "cluster_detection_method": "deactivate"}
        if coordinator.startswith(("localhost:", "127.")):  # JAX would listen on every interface
            options["coordinator_bind_address"] = coordinator
    jax.config.update("jax_enable_preemption_service", False)  # it would swallow SIGTERM
    try:
        jax.distributed.initialize(num_processes=hosts, process_id=host, **options)
    except (ValueError, RuntimeError) as error:
        raise InputError(
            f"Cannot join the hosts at --coordinator={coordinator}: {error}"
        ) from error
    if not is_leader():
        summary_logger.setLevel(logging.WARNING)
    try:
        yield
    except BaseException as error:
        # At exit JAX waits minutes for the others, who would be waiting for this host's next step.
        if not isinstance(error, Interrupted):
            atexit.register(_leave, getattr(error, "exit_status", 1))
        raise


def count() -> int:
    """The number of hosts."""
    return jax.process_count()


def is_leader() -> bool:
    """Whether this is host 0."""
    return jax.process_index() == 0


def own_rows(envs: int) -> range:
    """The environments that this host steps, and whose replay it holds."""
    if envs % count():
        raise InputError(f"envs must be a multiple of the {count()} hosts, not {envs}.")
    return range(jax.process_index() * envs // count(), (jax.process_index() + 1) * envs // count())


def gather(value: T) -> list[T]:
    """Every host's `value`. All hosts must call it at the same point, with no scan running."""
    if count() == 1:
        return [value]
    message = pickle.dumps(value)
    try:
        longest = int(multihost_utils.process_allgather(np.int32(len(message))).max())
        # Each length compiles a program, so few are used. Unpickling ignores the padding.
        padded = np.frombuffer(message.ljust(1 << longest.bit_length()), np.uint8)
        messages = multihost_utils.process_allgather(padded)
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        raise RunError(f"Lost touch with another host. See its output. ({error})") from error
    return [pickle.loads(row.tobytes()) for row in messages]


def gather_rows(arrays: T) -> T:
    """Every host's NumPy arrays [its environments, ...], as [all environments, ...]."""
    return trees.joined(gather(arrays))


def _leave(status: int) -> None:
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)
