"""Screens how frames are separated, in seconds and with no learning, on recorded random play.

The objects are found and judged on training footage. In other episodes, on held-out footage, a
linear map then reads the true factors from what the policy's blocks are given, and from the whole
frame as a control. The pose and the state should be read, and the background should not.
"""

import hashlib
import time
from pathlib import Path
from typing import Any

import jax.numpy as jnp
import numpy as np
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import GroupKFold

from ifactor_jax.analysis.owners import Shares, owners_figure
from ifactor_jax.analysis.regression import explained
from ifactor_jax.cli import Argv, Parser, run_command
from ifactor_jax.common.console import logger
from ifactor_jax.common.files import cache_folder, output_file, replacing, write_json, writing
from ifactor_jax.config import Config, override, preset, split_list
from ifactor_jax.devices.compilation_cache import enable_compilation_cache
from ifactor_jax.envs.distractors.background import SENSED_DOMAINS
from ifactor_jax.envs.host.base import Outcome
from ifactor_jax.envs.host.dmc import locate
from ifactor_jax.envs.host.rendering import import_suite
from ifactor_jax.envs.sources import environment
from ifactor_jax.errors import InputError
from ifactor_jax.records import TRUTH
from ifactor_jax.separators.objects import ASIDE, Sight, reviewed
from ifactor_jax.separators.objects.slots import in_chunks
from ifactor_jax.separators.sorting import Log

from .footage import make_footage
from .report import print_table

# No method may be tuned on the second part, which also has photographs of its own.
TASKS = {
    "tuning": "cheetah_run,walker_walk,reacher_easy,cartpole_swingup,ball_in_cup_catch",
    "test": "finger_spin,hopper_hop,pendulum_swingup,reacher_hard,quadruped_walk",
}
DISTRACTORS = ("none", "video", "video_sensor", "video_jitter", "dcs_easy", "varied")

# Episodes and their frames. Those to score are many, since some factors are drawn once in each.
_PLAY = {"training": (16, 192), "held_out": (96, 25)}
_FACTORS = {"pose": "pose", "state": "agent", "background": "background"}
_COARSE, _LEVELS = 16, 64  # a coarse copy's side, and the levels that count as a reading's unit
_RIDGES = 10.0 ** np.arange(-1, 6)
_SHOWN = 4

Recording = dict[str, np.ndarray]  # [N, ...] each


def main(argv: Argv = None) -> None:
    parser = Parser("screen", __doc__)
    parser.add_argument("--part", choices=TASKS, default="tuning", help="of tasks and photographs")
    parser.add_argument("--tasks", metavar="A,B", help="in place of the part's")
    parser.add_argument("--distractors", metavar="A,B", help=f"some of {', '.join(DISTRACTORS)}")
    parser.add_argument("--seed", type=int, default=0, help="of the episodes [0]")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the rows there")
    parser.add_argument("--picture", type=Path, metavar="FILE", help="each pixel's block, as .png")
    flags = parser.parse(argv)
    json = flags.json and output_file("--json", flags.json)
    picture = flags.picture and output_file("--picture", flags.picture)
    if picture and picture.suffix.lower() != ".png":
        raise InputError("--picture must end in .png.")
    tasks = split_list(flags.tasks or TASKS[flags.part])
    distractors = split_list(flags.distractors or ",".join(DISTRACTORS))
    chosen = cases(tasks, distractors, flags.part, flags.seed)

    enable_compilation_cache()
    rows, strips = [], {}
    for (task, distractor), config in chosen.items():
        logger.info(f"Screening {task} with {distractor}")
        training, held_out = (recorded(config, footage) for footage in _PLAY)
        sight, row = screen(training, held_out)
        rows.append({"task": task, "distractor": distractor} | row)
        frames = held_out["image"][:: len(held_out["image"]) // _SHOWN + 1]
        pairs = np.stack(Shares.of(frames, sight.owners(jnp.asarray(frames))), 1)
        strips[f"{task}\n{distractor}"] = np.concatenate(pairs)
    print("\nHeld-out R² from the policy's blocks, and in brackets from the whole frame\n")
    print_table(list(map(_cells, rows)))
    if json:
        write_json(json, rows)
    if picture:
        with writing(picture):
            owners_figure(strips).savefig(picture, bbox_inches="tight")


def cases(
    tasks: list[str], distractors: list[str], part: str, seed: int
) -> dict[tuple[str, str], Config]:
    """The settings of each task with each distractor that is defined for it."""
    if unknown := set(distractors) - set(DISTRACTORS):
        raise InputError(f"--distractors are among {', '.join(DISTRACTORS)}, not {min(unknown)}.")
    configs = {}
    for task in tasks:
        plain = {"task": task, "seed": seed}
        domain = locate(task, preset("small", plain).env, import_suite())[0]
        for name in distractors:
            if name != "video_sensor" or domain in SENSED_DOMAINS:
                own = _varied(part) if name == "varied" else {"env.distractor": name}
                configs[task, name] = preset("small", plain | own)
    if not configs:
        raise InputError(f"Nothing to screen. video_sensor needs {', '.join(SENSED_DOMAINS)}.")
    return configs


def recorded(config: Config, footage: str) -> Recording:
    """Random play on that footage, with the true factors. It is played once, and cached."""
    recipe = repr((config.task, config.env, config.seed, _PLAY[footage])).encode()
    name = f"{config.scene}-{footage}-{hashlib.sha256(recipe).hexdigest()[:12]}.npz"
    if not (path := cache_folder() / "screen" / name).exists():
        recording: Any = _play(override(config, {"eval.footage": footage}))
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as file:
                np.savez_compressed(file, **recording)
    with np.load(path) as arrays:
        return dict(arrays)


def screen(training: Recording, held_out: Recording) -> tuple[Sight, dict[str, Any]]:
    """What a first review makes of `training`, and how it does on `held_out`."""
    log = Log(*(training[name] for name in ("image", "action", "outcomes", "is_first")))
    start = time.perf_counter()
    sight = reviewed(Sight.blank(*log.readings.shape[1:]), log)
    blocks = sorted(x + 1 for x in sight.blocks.tolist() if x >= 0)
    row = {"blocks": blocks, "scene_aside": bool(sight.scene_block == ASIDE)}
    return sight, row | {"seconds": time.perf_counter() - start} | scores(sight, held_out)


def scores(sight: Sight, recording: Recording) -> dict[str, dict[str, float]]:
    """Each factor's R² from the blocks of the policy, and from the whole frame."""
    readings, scene = in_chunks(sight.split, recording["image"])
    objects = readings[:, np.isin(sight.blocks, (0, 1))].reshape(len(scene), -1)
    given = objects if sight.scene_block == ASIDE else np.hstack([objects, _coarse(scene)])
    factors = {k: recording[TRUTH + x] for k, x in _FACTORS.items() if TRUTH + x in recording}
    episodes = np.cumsum(recording["is_first"])
    return {
        name: {factor: linear_r2(x, y, episodes) for factor, y in factors.items()}
        for name, x in {"policy": given, "whole": _coarse(recording["image"])}.items()
    }


def linear_r2(x: np.ndarray, y: np.ndarray, episodes: np.ndarray) -> float:
    """The mean over y's coordinates that vary, in the last third of the `episodes` [N].

    The others fit a ridge map. Whole episodes choose its penalty too: their frames are much alike.
    """
    fit = episodes <= episodes[-1] * 2 // 3
    x = x if x.size else np.zeros((len(x), 1))
    y = y[:, (np.ptp(y[fit], axis=0) > 0) & (np.ptp(y[~fit], axis=0) > 0)]
    y = y / y[fit].std(0)
    folds = list(GroupKFold(3).split(x[fit], groups=episodes[fit]))
    ridge = RidgeCV(_RIDGES, scoring="neg_mean_squared_error", cv=folds).fit(x[fit], y[fit])
    return float(explained(ridge.predict(x[~fit]), y[~fit]).mean())


def _varied(part: str) -> dict[str, Any]:
    videos = make_footage(cache_folder() / "footage" / part, part)
    return {"env.distractor": "video_rgb", "env.videos": str(videos), "env.camera_noise": 3}


def _play(config: Config) -> Recording:
    make: Any = environment(config, scoring=True)
    env, (episodes, frames), steps = make(), _PLAY[config.eval.footage], []
    random = np.random.default_rng([config.seed, config.eval.footage == "held_out"])
    for _ in range(episodes):
        env.reset(int(random.integers(2**32)))
        action, outcome = np.zeros(env.spec.action_size), Outcome()
        for index in range(frames):
            if index:
                outcome = env.step(action := random.uniform(-1, 1, len(action)))
            outcomes = (outcome.reward, outcome.is_terminal)
            if not outcome.diverged:
                step = {"action": action, "outcomes": outcomes, "is_first": not index}
                steps.append(env.observe() | step)
            if outcome.is_last:
                break
    return {name: np.array([step[name] for step in steps]) for name in steps[0]}


def _coarse(frames: np.ndarray) -> np.ndarray:
    """[N, H, W, C] -> [N, _COARSE² C]: the means of squares of pixels."""
    count, side, _, channels = frames.shape
    squares = frames.reshape(count, _COARSE, side // _COARSE, _COARSE, -1, channels)
    return squares.mean((2, 4)).reshape(count, -1) / _LEVELS


def _cells(row: dict[str, Any]) -> dict[str, str]:
    policy, whole = row["policy"], row["whole"]
    return {
        "task": row["task"],
        "distractor": row["distractor"],
        "objects' blocks": ",".join(map(str, row["blocks"])) or "none",
        "scene": "aside" if row["scene_aside"] else "block 1",
        **{x: f"{policy[x]:z.2f} ({whole[x]:z.2f})" if x in policy else "" for x in _FACTORS},
        "review, s": f"{row['seconds']:.1f}",
    }


if __name__ == "__main__":
    run_command(main)
