"""Training from Python, on an environment of the user's own."""

import datetime
import functools
import inspect
import os
import re
import signal
import zlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..config import Config, flatten, parse_all
from ..envs.host.from_gym import MakeGym
from ..errors import InputError, Interrupted
from ..loggers import Callback
from ..storage import RunFolder, read_settings
from .configure import FUNCTION, merged_config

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
            `DeviceEnv` itself, which steps inside the scan of updates.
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
    from . import online

    on_device = isinstance(make_env, DeviceEnv)
    if not on_device and not callable(make_env):
        raise InputError(
            f"make_env must be a function that makes an environment, or a DeviceEnv: {make_env!r}"
        )
    callbacks = [callbacks] if callable(callbacks) else list(callbacks or ())
    if not all(map(callable, callbacks)):
        raise InputError(f"callbacks must be functions of a logged row: {callbacks!r}")
    if isinstance(config, str | os.PathLike):
        given = read_settings(Path(config))
    else:
        settings = {k: x for k, x in (config or {}).items() if (k, x) != ("preset", "auto")}
        given = parse_all(Config(), flatten(Config(), settings))
    if on_device:
        repeat = getattr(make_env, "repeat", 1)
        given = ({"env.repeat": repeat} if repeat > 1 else {}) | given | {"gym.on_device": True}
    named = [RunFolder(logdir)] if logdir else []
    # The task is only a label here. Its colon keeps later commands from taking it for an ID.
    stored = named[0].stored_settings().get("task") if named else None
    label = given.get("task") or stored or _label(make_env)
    given["task"] = label if ":" in label or label == stored else FUNCTION + label
    chosen = merged_config(given, "gym", named, "The config")
    now = datetime.datetime.now().strftime("%Y%m%d-%H%M%S")
    folder = named[0] if named else RunFolder(f"{chosen.default_folder}-{now}")
    try:
        result = online.train(environment(chosen, task=make_env), chosen, folder, callbacks)
    except Interrupted as stop:
        if stop.exit_status == 128 + signal.SIGINT:
            raise KeyboardInterrupt(f"Saved in {folder.path}.") from None
        raise SystemExit(stop.exit_status) from None
    return result | {"logdir": str(folder.path)}


def _label(make_env: Any) -> str:
    """Reports take runs with one label for one task, so a lambda's tells its code and values."""
    if isinstance(make_env, functools.partial):
        values = [*make_env.args, *sorted(make_env.keywords.items())]
        return f"{_label(make_env.func)}-{_digest(values)}"
    if (name := getattr(make_env, "__name__", type(make_env).__name__)) != "<lambda>":
        return name
    code, outside = make_env.__code__, inspect.getclosurevars(make_env)
    values = [
        *(make_env.__defaults__ or ()),
        *outside.nonlocals.values(),
        *outside.globals.values(),
    ]
    return f"lambda-{_digest([*code.co_names, *code.co_consts, *values])}"


def _digest(values: Sequence[Any]) -> str:
    """It is the same in every process, and so leaves out the addresses that `repr` may give."""
    text = repr([getattr(x, "__name__", x) for x in values])
    return f"{zlib.crc32(re.sub(r' at 0x[0-9a-f]+', '', text).encode()):08x}"
