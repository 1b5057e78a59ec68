"""Opening a run in its folder, and telling the user what it is about to do."""

import contextlib
from collections.abc import Sequence

from ..agents import Agent
from ..common.console import say, warn
from ..config import MODEL_FREE, Config, departures, show
from ..devices import hosts
from ..devices.placement import Placement, replicate
from ..loggers import Callback, open_listeners
from ..records import EnvSpec
from ..storage import RunFolder, Writer, checkpoint_folder, checkpoints, write_config
from ..storage.logs import Logs
from ..storage.results import keep_earlier
from ..training.run import Run


def introduce(
    config: Config, agent: Agent, spec: EnvSpec, subject: str, placement: Placement
) -> None:
    """Logs the first lines of the summary."""
    how = "; collecting overlaps learning" if placement.overlap else ""
    how = "; the environments step there too" if placement.fused else how
    say("preset", f"{config.preset}: {config.method} on {subject}")
    say("device", placement.describe() + how)
    say("precision", placement.precision)
    if config.method == "ifactor":
        say("MI weights", show(config.mi.lambdas))
        vector = spec.observation.get("vector")
        if vector and (unsorted := config.model.too_many_sensors(vector.shape[0])):
            warn(unsorted)
    _warn_of_idle_settings(config, agent, spec)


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
        # A tracker that cannot start must find the folder still as it was.
        listeners = open_listeners(config, folder.path, callbacks, stack)
        checkpoints.clear_beyond(folder, start)
        about = (placement.describe(), placement.resolved(), spec, folder.chosen(config))
        write_config(folder.config, config, *about)
        keep_earlier(folder.result)  # it would mark an extended run as finished
        logs = Logs(folder, progress.logged_bytes, progress.env_steps)
        stack.callback(logs.close)
    state = replicate(start.state, placement.mesh)
    return Run(
        config, folder, agent, state, progress, writer, logs, started - progress.seconds, listeners
    )


def _warn_of_idle_settings(config: Config, agent: Agent, spec: EnvSpec) -> None:
    """Names those that were changed, and that this run does not read."""
    of_images = ("decoder", "images", "channels", "patches", "blur", "image_nats")
    of_imagination = ("horizon", "starts", "burn_in", "return_lambda", "entropy", "scale_returns")
    of_world_model = ["model.", "mi.", *(f"policy.{x}" for x in of_imagination)]
    of_workers = ("workers", "timeout", "render_gpu")
    if config.agent not in MODEL_FREE:  # an outside agent may read the others
        of_world_model = ["model.regularisers", "model.separator"]
    unread = {
        "without images": ("image" not in spec.observation, [f"model.{x}" for x in of_images]),
        "without a vector": ("vector" not in spec.observation, ["model.vector_weight"]),
        "on discrete actions": (spec.discrete, ["policy.distribution", "policy.exploration"]),
        f"on {config.agent}": (config.agent in ("dreamer", "denoised_mdp", "tia"), ["mi.lambdas"]),
        "without a world model of ours": (not hasattr(agent, "objective"), of_world_model),
        "with a world model": (config.agent not in MODEL_FREE, ["model_free."]),
        "on device environments": (config.on_device, [f"env.{x}" for x in of_workers]),
        "but on tia": (config.agent != "tia", ["tia."]),
    }
    changed = [item.name for item in departures(config)]
    for where, (applies, names) in unread.items():
        if idle := [name for name in changed if applies and name.startswith(tuple(names))]:
            warn(f"{', '.join(idle)} has no effect {where}.")
