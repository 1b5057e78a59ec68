"""How closely MJX's rewards and frames agree with dm_control's, from the same states."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ifactor_jax.cli import Argv, Parser, run_command
from ifactor_jax.common.action_units import ActionUnits
from ifactor_jax.common.files import write_json
from ifactor_jax.config import EnvConfig, split_list
from ifactor_jax.errors import InputError

from .report import print_table, require
from .timing import Row

_FRAMES, _EPISODES, _STEPS = 8, 4, 100
_COLUMNS = 5  # of tasks, in the picture


def main(argv: Argv = None) -> None:
    parser = Parser("backends", __doc__)
    parser.add_argument("--tasks", metavar="A,B,...", help="[all that MJX has]")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the table here")
    parser.add_argument("--picture", type=Path, metavar="FILE", help="a frame of each, as PNG")
    flags = parser.parse(argv)
    require("benchmarks.backends", "mjx", "mujoco.mjx")
    from ifactor_jax.envs.device.mjx.rewards import REWARDS

    tasks = list(REWARDS) if flags.tasks is None else split_list(flags.tasks)
    if not tasks:
        raise InputError("--tasks needs at least one task, such as cheetah_run.")
    rows, pairs = zip(*map(compare, tasks), strict=True)
    print_table([{k: x if k == "name" else f"{x:.2g}" for k, x in row.items()} for row in rows])
    if flags.json:
        write_json(flags.json, rows)
    if flags.picture:
        blanks = [0 * pairs[0]] * (-len(pairs) % _COLUMNS)
        grid = np.stack([*pairs, *blanks]).reshape(-1, _COLUMNS, *pairs[0].shape)
        Image.fromarray(np.vstack([np.hstack(row) for row in grid])).save(flags.picture, "PNG")


def compare(task: str) -> tuple[Row, np.ndarray]:
    """Takes each of dm_control's random steps again in MJX. Also gives two frames side by side."""
    import jax

    from ifactor_jax.common.seeds import Purpose
    from ifactor_jax.envs.device.mjx.env import ControlSuite, State
    from ifactor_jax.envs.device.mjx.physics import Body
    from ifactor_jax.envs.host.dmc import DMC

    config, generator = EnvConfig(repeat=1), np.random.default_rng(0)
    device, host = ControlSuite(task, config, (), Purpose.EVAL_EPISODE), DMC(task, config)
    every, frames = _EPISODES * _STEPS // _FRAMES, []
    played: list[Any] = []
    for index in range(_EPISODES * _STEPS):
        if index % _STEPS == 0:
            host.reset(index)
        if index % 10 == 0:  # a held action takes the body further
            action = generator.uniform(-1, 1, host.spec.action_size)
        if index % every == 0:
            frames.append(host.observe()["image"])
        before = State(Body.of(host.physics), {}, np.int32(0))  # type: ignore[arg-type]
        played.append((before, action, host.step(action).reward, host.physics.data.qvel.copy()))
    states, actions, rewards, speeds = jax.tree.map(lambda *xs: np.stack(xs), *played)

    keys = jax.random.split(jax.random.key(0), len(actions))
    controls = ActionUnits.of(device.spec).to_own(actions)
    after, result = jax.device_get(jax.jit(device.step)(states, controls, keys))
    drawn = np.array(jax.jit(device.observe)(jax.tree.map(lambda x: x[::every], states))["image"])
    row = {
        "name": task,
        "mean_reward": float(rewards.mean()),
        "mean_reward_error": float(np.abs(result.reward - rewards).mean()),
        "worst_reward_error": float(np.abs(result.reward - rewards).max()),
        "median_speed_error": float(np.median(np.abs(after.body.qvel - speeds).max(-1))),
        "frame_error": float(np.abs(drawn.astype(int) - frames).mean()),
    }
    return row, np.hstack([frames[-1], drawn[-1]])


if __name__ == "__main__":
    run_command(main)
