"""Training from Python, on an environment of the user's own."""

import datetime
import os
import signal
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .. import registry
from ..config import checked
from ..envs.host.from_gym import MakeGym
from ..errors import InputError, Interrupted
from ..loggers import Callback
from ..storage import RunFolder
from .configure import FUNCTION, configure, given_in
from .labels import label_of

if TYPE_CHECKING:
    from ..envs.device.base import DeviceEnv


def train(
    make_env: "MakeGym | DeviceEnv",
    config: Mapping[str, Any] | Path | str | None = None,
    logdir: Path | str | None = None,
    callbacks: Iterable[Callback] = (),
) -> dict[str, Any]:
    """Trains as `experiments.gym` does. Ctrl-C saves, and then raises `KeyboardInterrupt`.

    Args:
        make_env: gives a new `gymnasium.Env`. Worker processes call it, so a script must train
            under `if __name__ == "__main__":`, unless `env.in_process` is set. Or it is a
            `DeviceEnv` itself, which steps on the device.
        config: settings by dotted name or in nested mappings, or the path of a config file.
        logdir: the run folder, which is resumed if it holds a run. By default it is a new one.
        callbacks: each is called with every row of metrics.jsonl, as a dict. If one raises, the
            run is saved, and the exception goes on.

    Returns:
        The contents of result.json, and the run folder as "logdir".
    """
    # Workers import the user's script, and with it this file, but have no use for JAX.
    from ..envs.device.base import DeviceEnv
    from ..envs.sources import environment
    from . import forecasts, online

    on_device = isinstance(make_env, DeviceEnv)
    if not on_device and not callable(make_env):
        raise InputError(
            f"make_env must be a function that makes an environment, or a DeviceEnv: {make_env!r}"
        )
    callbacks = [callbacks] if callable(callbacks) else list(callbacks or ())
    if not all(map(callable, callbacks)):
        raise InputError(f"callbacks must be functions of a logged row: {callbacks!r}")
    if isinstance(config, str | os.PathLike):
        given = given_in(Path(config))
    else:
        given = checked({k: x for k, x in (config or {}).items() if (k, x) != ("preset", "auto")})
        registry.allow(given)
    if on_device:
        repeat = getattr(make_env, "repeat", 1)
        given = ({"env.repeat": repeat} if repeat > 1 else {}) | given | {"gym.on_device": True}
    named = [RunFolder(logdir)] if logdir else []
    # The task is only a label here. Its colon keeps later commands from taking it for an ID.
    stored = getattr(named[0].stored_config(), "task", None) if named else None
    label = given.get("task") or stored or label_of(make_env)
    given["task"] = label if ":" in label or label == stored else FUNCTION + label
    chosen = configure(given, "gym", named)
    now = datetime.datetime.now().strftime("%Y%m%d-%H%M%S")
    folder = named[0] if named else RunFolder(f"{chosen.default_folder}-{now}")
    try:
        result = online.train(environment(chosen, task=make_env), chosen, folder, callbacks)
    except Interrupted as stop:
        if stop.exit_status == 128 + signal.SIGINT:
            raise KeyboardInterrupt(f"Saved in {folder.path}.") from None
        raise SystemExit(stop.exit_status) from None
    forecasts.fit_on_replay(folder)
    return result | {"logdir": str(folder.path)}
