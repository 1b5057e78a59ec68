"""The runs behind the paper's figures, and the whole suite. Grids share their runs' folders."""

import itertools
from collections.abc import Sequence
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


def _runs(scenes: Sequence[str], seeds: Seeds, agents: Sequence[str] = ("ifactor",)) -> list[Job]:
    """A scene is TASK-DISTRACTOR of the Control Suite, or else the name of a command."""
    jobs = []
    for scene, agent, seed in itertools.product(scenes, agents, seeds):
        task, _, distractor = scene.partition("-")
        flags = (f"--task={task}", f"--distractor={distractor}") if distractor else ()
        folder, command = Path(scene, f"{agent}-seed{seed}"), "dmc" if distractor else scene
        jobs.append(Job(command, folder, (*flags, f"--agent={agent}", f"--seed={seed}")))
    return jobs


def _dmc(seeds: Seeds) -> list[Chain]:
    """3 tasks x 4 variants x 7 agents x 3 seeds"""
    scenes = [f"{task}-{distractor}" for task in _TASKS for distractor in PAPER_DISTRACTORS]
    return [[job] for job in _runs(scenes, seeds or range(3), _AGENTS)]


def _robodesk(seeds: Seeds) -> list[Chain]:
    """7 agents x 5 seeds"""
    return [[job] for job in _runs(["robodesk"], seeds or range(5), _AGENTS)]


def _ablation(seeds: Seeds) -> list[Chain]:
    """with and without the MI terms, on RoboDesk and on reacher with jitter"""
    jobs = _runs(["robodesk"], seeds or range(5))
    jobs += _runs(["reacher_easy-video_jitter"], seeds or range(3))
    chains = []
    for job in jobs:
        folder = job.folder.with_name(f"no_mi-{job.folder.name}")
        chains += [[job], [Job(job.command, folder, (*job.flags, "--mi.lambdas=0,0"))]]
    return chains


def _sac(seeds: Seeds) -> list[Chain]:
    """SAC on 5 sets of blocks x 5 seeds, on RoboDesk"""

    def job(blocks: str, seed: int) -> Job:
        folder = Path("robodesk", f"sac_{blocks.replace(',', '_')}-seed{seed}")
        return Job("sac", folder, (f"--blocks={blocks}", f"--seed={seed}"))

    return [_runs(["robodesk"], [i]) + [job(x, i) for x in _SUBSETS] for i in seeds or range(5)]


def _probes(seeds: Seeds) -> list[Chain]:
    """traversals and probe decoders, on the cartpole, RoboDesk and 3 tasks"""
    scenes = ["cartpole", "robodesk", *(f"{task}-video" for task in _TASKS)]
    jobs = [job for seed in seeds or [0] for job in _runs(scenes, [seed])]
    return [[job, Job("analyze", job.folder, ())] for job in jobs]


def _video(seeds: Seeds) -> list[Chain]:
    """the 7 agents on cheetah_run with video"""
    jobs = _runs(["cheetah_run-video"], seeds or range(3), _AGENTS[:2])
    return [[job] for job in jobs + _runs(["cheetah_run-video"], seeds or [0], _AGENTS[2:])]


def _suite(seeds: Seeds) -> list[Chain]:
    """the 20 standard tasks of the Control Suite, one seed each"""
    return [[job] for job in _runs([f"{task}-none" for task in _SUITE], seeds or [0])]


# What makes each figure's chains. Their docstrings are the command's help.
GRIDS = {x.__name__[1:]: x for x in (_dmc, _robodesk, _ablation, _sac, _probes, _video, _suite)}
