"""Evaluating the policy that a run saved."""

from typing import Any

import numpy as np
from PIL import Image

from ..animations import encode_gif
from ..envs.suites import Environment
from ..files import write_json
from ..learner.acting import Weights
from ..learner.agent import make_agent
from ..records import tile_cameras
from ..settings.schema import Config
from . import checkpoints, placement
from .evaluation import evaluate, evaluation_envs
from .pictures import prediction_strips
from .run_folder import RunFolder


def evaluate_run(
    source: Environment, config: Config, folder: RunFolder, number: int | None = None
) -> dict[str, Any]:
    """Plays that checkpoint or the newest, and writes returns and pictures to `evaluation/`."""
    placement.enable_compilation_cache()
    with evaluation_envs(source, config) as envs:
        folder.check_spec(envs.spec)
        agent = make_agent(config, envs.spec)
        checkpoint = checkpoints.require(folder, agent, number)
        weights = placement.for_acting(Weights.of(checkpoint.state))
        played = evaluate(agent, weights, envs)
    assert played is not None
    returns, lengths, episode = played
    result = {
        "env_steps": checkpoint.progress.env_steps,
        "eval_returns": returns,
        "eval_return": float(np.mean(returns)),
        "eval_lengths": lengths,
    }
    if config.task == "robodesk" or config.env.distractor != "none":
        result["footage"] = config.eval.footage
    folder.evaluation.mkdir(exist_ok=True)
    write_json(folder.evaluation / "result.json", result)
    if "image" not in episode.observation:
        return result
    frames = tile_cameras(episode.observation["image"][:, 0])
    (folder.evaluation / "video.gif").write_bytes(encode_gif(frames))
    for name, image in prediction_strips(agent, weights.world, episode).items():
        Image.fromarray(image).save(folder.evaluation / f"{name}.png")
    return result
