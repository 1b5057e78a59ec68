"""The runs behind the paper's figures, and the whole suite. Grids share their runs' folders."""

import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from ..config import PAPER_DISTRACTORS

_AGENTS = ("ifactor", "dreamer", "denoised_mdp", "tia", "curl", "dbc", "pisac")
_TASKS = ("cheetah_run", "walker_walk", "reacher_easy")
_SUITE = (
    *("acrobot_swingup", "ball_in_cup_catch", "cartpole_balance", "cartpole_balance_sparse"),
    *("cartpole_swingup", "cartpole_swingup_sparse", "cheetah_run", "finger_spin"),
    *("finger_turn_easy", "finger_turn_hard", "hopper_hop", "hopper_stand", "pendulum_swingup"),
    *("quadruped_run", "quadruped_walk", "reacher_easy", "reacher_hard", "walker_run"),
    *("walker_stand", "walker_walk"),
)
_SUBSETS = ("1", "2", "1,2", "1,2,3", "1,2,3,4")


class Job(NamedTuple):
    """One command of a grid."""

    command: str
    folder: Path  # below the grid's root
    flags: tuple[str, ...]


Chain = list[Job]  # jobs that must run in this order, and so in one shard


def _dmc(task: str, distractor: str, agent: str, seed: int) -> Job:
    flags = (f"--task={task}", f"--distractor={distractor}", f"--agent={agent}", f"--seed={seed}")
    return Job("dmc", Path(f"{task}-{distractor}", f"{agent}-seed{seed}"), flags)


def _robodesk(agent: str, seed: int) -> Job:
    flags = (f"--agent={agent}", f"--seed={seed}")
    return Job("robodesk", Path("robodesk", f"{agent}-seed{seed}"), flags)


def _without_mi(job: Job) -> Job:
    folder = job.folder.with_name(f"no_mi-{job.folder.name}")
    return Job(job.command, folder, (*job.flags, "--mi.lambdas=0,0"))


def _ablation() -> list[Chain]:
    jobs = [_robodesk("ifactor", seed) for seed in range(5)]
    jobs += [_dmc("reacher_easy", "video_jitter", "ifactor", seed) for seed in range(3)]
    return [[one] for job in jobs for one in (job, _without_mi(job))]


def _sac(seed: int) -> Chain:
    frozen = _robodesk("ifactor", seed)
    return [frozen] + [
        Job(
            "sac",
            frozen.folder.with_name(f"sac_{blocks.replace(',', '_')}-seed{seed}"),
            (f"--blocks={blocks}", f"--seed={seed}"),
        )
        for blocks in _SUBSETS
    ]


def _probes() -> list[Chain]:
    cartpole = Job("cartpole", Path("cartpole", "ifactor-seed0"), ())
    jobs = [cartpole, _robodesk("ifactor", 0), *(_dmc(x, "video", "ifactor", 0) for x in _TASKS)]
    return [[job, Job("analyze", job.folder, ())] for job in jobs]


_VIDEO_SEEDS = dict.fromkeys(_AGENTS, 1) | {"ifactor": 3, "dreamer": 3}

# For each figure, its description and its chains.
GRIDS: Mapping[str, tuple[str, list[Chain]]] = {
    "dmc": (
        "3 tasks x 4 variants x 7 agents x 3 seeds",
        [[_dmc(*x)] for x in itertools.product(_TASKS, PAPER_DISTRACTORS, _AGENTS, range(3))],
    ),
    "robodesk": (
        "7 agents x 5 seeds",
        [[_robodesk(*x)] for x in itertools.product(_AGENTS, range(5))],
    ),
    "ablation": (
        "with and without the MI terms, on RoboDesk and on reacher with jitter",
        _ablation(),
    ),
    "sac": ("SAC on 5 sets of blocks x 5 seeds, on RoboDesk", list(map(_sac, range(5)))),
    "probes": ("traversals and probe decoders, on the cartpole, RoboDesk and 3 tasks", _probes()),
    "video": (
        "the 7 agents on cheetah_run with video",
        [[_dmc("cheetah_run", "video", x, i)] for x in _AGENTS for i in range(_VIDEO_SEEDS[x])],
    ),
    "suite": (
        "the 20 standard tasks of the Control Suite, one seed each",
        [[_dmc(task, "none", "ifactor", 0)] for task in _SUITE],
    ),
}
