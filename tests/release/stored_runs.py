"""Tiny runs of every kind, which make three updates and log each. Workers import this file."""

import importlib
import json
from pathlib import Path

import gymnasium
import numpy as np

_NETWORKS = """--preset=debug --train.precision=float32 --net.output_gain=1 --model.embedding=8
    --model.head=8 --mi.hidden=8 --mi.ramp=1 --train.batch=3 --train.length=4"""
_ROUNDS = """--envs=2 --steps=40 --train.prefill=24 --train.round_steps=8 --train.round_updates=1
    --train.replay_steps=40 --output.log_every=8 --policy.actor=8 --policy.value=8 --keep=1"""
_IMAGES = f"{_NETWORKS} {_ROUNDS} --env.image_size=8 --model.patches=2 --model.channels=2"
_FOUR = "--model.h_sizes=5,4,3,2 --model.z_sizes=2,2,1,1"
_SLIDER = "--task=release.stored_runs:Slider"
_GYM = f"{_IMAGES} {_SLIDER} --env.workers=1 --model.free_nats=0.01"
_OFFLINE = f"""{_NETWORKS} {_FOUR} --data={{data}}/episodes.npz --updates=3 --log_every=1 --keep=1
    --frames=8 --probe_steps=1"""
_MODEL_FREE = f"""--preset=debug --train.precision=float32 {_ROUNDS} {_SLIDER} --env.workers=1
    --env.image_size=8 --train.batch=3 --model_free.stack=2 --model_free.channels=2,2
    --model_free.kernels=4,2 --model_free.strides=2,1 --model_free.features=4
    --model_free.hidden=8"""

# Each run's command and flags. `{data}` stands for the folder of the release.
_OF_0_1 = {
    "foreground": (
        "gym",
        f"{_GYM} {_FOUR} --model.foreground --model.background_stride=2 --model.graph=separate",
    ),
    "dreamer": ("gym", f"{_GYM} --agent=dreamer --policy.distribution=tanh_normal"),
    "denoised_mdp": (
        "gym",
        f"{_GYM} --agent=denoised_mdp --model.factorization=xyz --model.open_loop=2",
    ),
    "tia": ("gym", f"{_GYM} --agent=tia --tia.adversary_steps=2"),
    "cartpole": (
        "cartpole",
        f"""{_IMAGES} {_FOUR} --env.episode_steps=7 --model.late_blocks=2,1 --policy.starts=5
        --model.decoder_gradient=0.5 --model.weight_decay=0.05 --train.scan_length=2""",
    ),
    "sac": (
        "sac",
        f"""--preset=debug --train.precision=float32 {_ROUNDS} --task=cartpole_balance
        --env.repeat=1 --env.workers=1""",
    ),
    "offline": ("offline", _OFFLINE),
}
_OF_0_2 = {
    "pixel_gate": (
        "gym",
        f"""{_GYM} {_FOUR} --model.blur=1 --model.image_nats=10 --train.recency=1
        --policy.distribution=censored_normal --policy.burn_in=1 --policy.starts=5""",
    ),
    "sensor_gate": (
        "gym",
        f"{_NETWORKS} {_ROUNDS} {_FOUR} --task=release.device_task:Drift --on_device",
    ),
    "mjx": (
        "dmc",
        f"""{_IMAGES} {_FOUR} --task=cartpole_balance --env.backend=mjx --env.repeat=1
        --env.episode_steps=7""",
    ),
    "curl": ("gym", f"{_MODEL_FREE} --agent=curl --model_free.shift=1"),
    "dbc": ("gym", f"{_MODEL_FREE} --agent=dbc"),
    "pisac": (
        "gym",
        f"{_MODEL_FREE} --agent=pisac --model_free.shift=1 --model_free.pretrain=1 --train.batch=8",
    ),
    "offline": ("offline", _OFFLINE),
}
RUNS = {"0_1": _OF_0_1, "0_2": _OF_0_2}  # the oldest release first
TWO_MORE_UPDATES = {"offline": "--updates=5"}  # the others take --steps=56


class Slider(gymnasium.Env):
    """The action slides a red bar over grey noise, and the reward is for the middle."""

    observation_space = gymnasium.spaces.Box(0, 255, (8, 8, 3), np.uint8)
    action_space = gymnasium.spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.steps = self.np_random.uniform(-1, 1), 0
        return self.draw(), {}

    def step(self, action):
        self.x, self.steps = np.clip(self.x + 0.4 * action.mean(), -1, 1), self.steps + 1
        return self.draw(), 1 - abs(self.x), abs(self.x) == 1, self.steps == 7, {}

    def draw(self):
        image = self.np_random.integers(60, 140, (8, 8, 1), np.uint8).repeat(3, -1)
        image[:4, round(3.5 * (self.x + 1))] = (220, 40, 40)
        return image


class BeforeScreens(Slider):
    """The same bar before a screen whose colour changes, which the pixel gate sets aside."""

    def draw(self):
        screens = np.uint8([(20, 200, 20), (20, 20, 200), (200, 200, 20), (20, 200, 200)])
        image = np.tile(self.np_random.choice(screens), (8, 8, 1))
        image[:4, round(3.5 * (self.x + 1))] = (220, 40, 40)
        return image


def recorded(release):
    """The folder of a release, such as "0_1"."""
    return Path(__file__).resolve().parents[1] / "data" / f"release_{release}"


def command(name, *flags):
    importlib.import_module(f"experiments.{name}").main(list(flags))


def train(release, name, folder, resume=False, more=()):
    """Makes the run's three updates in an empty folder, or two more in the run's own."""
    suite, flags = RUNS[release][name]
    flags = [flag.format(data=recorded(release)) for flag in flags.split()]
    more = [TWO_MORE_UPDATES.get(name, "--steps=56")] if resume else more
    command(suite, *flags, *more, f"--{'out' if suite == 'sac' else 'logdir'}={folder}")


def logged(folder):
    """The rows of metrics.jsonl, without the time."""
    rows = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    return [{name: x for name, x in row.items() if name != "seconds"} for row in rows]
