"""Evaluating the policy that a run saved."""

from pathlib import Path
from typing import Any

import jax
from PIL import Image

from ..agents import make_agent
from ..common.animations import encode_gif
from ..common.files import check_writable, writing
from ..config import Config
from ..devices.compilation_cache import enable_compilation_cache
from ..envs.sources import Environment
from ..records import tile_cameras
from ..storage import RunFolder, checkpoints
from ..storage.results import write_result
from ..training.evaluation import evaluate, evaluation_envs


def evaluate_run(
    source: Environment, config: Config, folder: RunFolder, out: Path, number: int | None = None
) -> dict[str, Any]:
    """Plays that checkpoint or the newest, and writes returns and images to `out`."""
    check_writable(out)
    enable_compilation_cache()
    with evaluation_envs(source, config, folder.stored_spec().vector_offset) as envs:
        folder.check_spec(envs.spec)
        agent = make_agent(config, envs.spec)
        checkpoint = checkpoints.require(folder, agent, number)
        params = jax.device_put(agent.policy_params(checkpoint.state.agent))
        played: Any = evaluate(agent, params, envs, config)
    result = {
        "env_steps": checkpoint.progress.env_steps,
        "checkpoint": checkpoint.number,
        "seed": config.eval.seed,
        **played.scores.as_result(),
    }
    if config.task == "robodesk" or config.env.plays_video:
        result["footage"] = config.eval.footage
    if config.env.videos:
        result["videos"] = config.env.videos
    write_result(out, result)
    with writing(out):
        if "image" in (episode := played.first_episode).observation:
            frames = tile_cameras(episode.observation["image"][:, 0])
            (out / "video.gif").write_bytes(encode_gif(frames))
            for name, image in jax.device_get(agent.report(params, episode)).items():
                Image.fromarray(image).save(out / f"{name}.png")
    return result
