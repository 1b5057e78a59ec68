"""Opening a run in its folder, and telling the user what it is about to do."""

import contextlib
from collections.abc import Sequence

from ..agents import Agent
from ..config import Config, show
from ..console import say
from ..loggers import Callback
from ..records import EnvSpec
from ..storage import RunFolder, Writer, checkpoint_folder, checkpoints, write_config
from ..storage.logs import Logs
from . import hosts
from .listeners import open_listeners
from .placement import Placement, replicate
from .run import Run


def introduce(config: Config, subject: str, placement: Placement) -> None:
    """Logs the first lines of the summary."""
    how = "; collecting overlaps learning" if placement.overlap else ""
    how = "; environments and updates in one scan" if placement.fused else how
    say("preset", f"{config.preset}: {config.method} on {subject}")
    say("device", placement.describe() + how)
    say("precision", placement.precision)
    if config.method == "ifactor":
        say("MI weights", show(config.mi.lambdas))


def open_run(
    config: Config,
    folder: RunFolder,
    agent: Agent,
    spec: EnvSpec | None,
    start: checkpoints.Checkpoint,
    placement: Placement,
    writer: Writer,
    stack: contextlib.ExitStack,
    started: float,
    callbacks: Sequence[Callback] = (),
) -> Run:
    """The run that goes on from `start`. The leader prepares its folder and logs.

    `started` is when this command began, on the monotonic clock.
    """
    progress, logs, listeners = start.progress, None, []
    if hosts.is_leader():
        checkpoint_folder.check_usable(folder)
        checkpoints.clear_beyond(folder, start)
        write_config(folder.config, config, placement.describe(), placement.resolved(), spec)
        folder.result.unlink(missing_ok=True)  # it would mark an extended run as finished
        logs = Logs(folder, progress.logged_bytes, progress.env_steps)
        stack.callback(logs.close)
        listeners = open_listeners(config, folder, callbacks, stack)
    state = replicate(start.state, placement.mesh)
    return Run(
        config, folder, agent, state, progress, writer, logs, started - progress.seconds, listeners
    )
