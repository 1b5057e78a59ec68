"""The runs behind the paper's figures, and the whole suite. Grids share their runs' folders."""

import itertools
from collections.abc import Callable, Mapping, Sequence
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
Seeds = Sequence[int]  # empty for a figure's own


def _dmc(task: str, distractor: str, agent: str, seed: int) -> Job:
    flags = (f"--task={task}", f"--distractor={distractor}", f"--agent={agent}", f"--seed={seed}")
    return Job("dmc", Path(f"{task}-{distractor}", f"{agent}-seed{seed}"), flags)


def _robodesk(agent: str, seed: int) -> Job:
    flags = (f"--agent={agent}", f"--seed={seed}")
    return Job("robodesk", Path("robodesk", f"{agent}-seed{seed}"), flags)


def _without_mi(job: Job) -> Job:
    folder = job.folder.with_name(f"no_mi-{job.folder.name}")
    return Job(job.command, folder, (*job.flags, "--mi.lambdas=0,0"))


def _all_on_dmc(seeds: Seeds) -> list[Chain]:
    cases = itertools.product(_TASKS, PAPER_DISTRACTORS, _AGENTS, seeds or range(3))
    return [[_dmc(*case)] for case in cases]


def _all_on_robodesk(seeds: Seeds) -> list[Chain]:
    return [[_robodesk(*case)] for case in itertools.product(_AGENTS, seeds or range(5))]


def _ablation(seeds: Seeds) -> list[Chain]:
    jobs = [_robodesk("ifactor", seed) for seed in seeds or range(5)]
    jobs += [_dmc("reacher_easy", "video_jitter", "ifactor", seed) for seed in seeds or range(3)]
    return [[one] for job in jobs for one in (job, _without_mi(job))]


def _sac(seeds: Seeds) -> list[Chain]:
    return [_sac_on_blocks(seed) for seed in seeds or range(5)]


def _sac_on_blocks(seed: int) -> Chain:
    frozen = _robodesk("ifactor", seed)
    return [frozen] + [
        Job(
            "sac",
            frozen.folder.with_name(f"sac_{blocks.replace(',', '_')}-seed{seed}"),
            (f"--blocks={blocks}", f"--seed={seed}"),
        )
        for blocks in _SUBSETS
    ]


def _probes(seeds: Seeds) -> list[Chain]:
    jobs = []
    for seed in seeds or [0]:
        jobs.append(Job("cartpole", Path("cartpole", f"ifactor-seed{seed}"), (f"--seed={seed}",)))
        jobs.append(_robodesk("ifactor", seed))
        jobs += [_dmc(task, "video", "ifactor", seed) for task in _TASKS]
    return [[job, Job("analyze", job.folder, ())] for job in jobs]


def _video(seeds: Seeds) -> list[Chain]:
    return [
        [_dmc("cheetah_run", "video", agent, seed)]
        for agent in _AGENTS
        for seed in seeds or range(3 if agent in ("ifactor", "dreamer") else 1)
    ]


def _suite(seeds: Seeds) -> list[Chain]:
    return [[_dmc(task, "none", "ifactor", seed)] for task in _SUITE for seed in seeds or [0]]


# For each figure, its description and what makes its chains.
GRIDS: Mapping[str, tuple[str, Callable[[Seeds], list[Chain]]]] = {
    "dmc": ("3 tasks x 4 variants x 7 agents x 3 seeds", _all_on_dmc),
    "robodesk": ("7 agents x 5 seeds", _all_on_robodesk),
    "ablation": (
        "with and without the MI terms, on RoboDesk and on reacher with jitter",
        _ablation,
    ),
    "sac": ("SAC on 5 sets of blocks x 5 seeds, on RoboDesk", _sac),
    "probes": ("traversals and probe decoders, on the cartpole, RoboDesk and 3 tasks", _probes),
    "video": ("the 7 agents on cheetah_run with video", _video),
    "suite": ("the 20 standard tasks of the Control Suite, one seed each", _suite),
}
