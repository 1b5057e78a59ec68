"""What the agent saw and what its model predicts, as strips of images."""

import functools

import jax
import numpy as np

from ..learner.agent import Agent
from ..learner.state import counter_key
from ..models.base import Params
from ..records import Transition, tile_cameras
from ..seeds import Purpose

_CONTEXT = 5  # steps that the model sees before it predicts
_LENGTH = 20


def prediction_strips(agent: Agent, params: Params, episode: Transition) -> dict[str, np.ndarray]:
    """Images of an episode's [T, 1, ...] middle: true frames above, and the model's below."""
    start = max(0, (len(episode.reward) - _LENGTH) // 2)
    steps = jax.tree.map(lambda x: x[start : start + _LENGTH], episode)
    reconstructed, predicted = _predict(agent, params, steps)

    def strip(frames: jax.Array) -> np.ndarray:
        return np.vstack([np.hstack(list(np.asarray(row)[:, 0])) for row in (true, frames)])

    true = tile_cameras(steps.observation["image"])
    return {"reconstruction": strip(reconstructed), "open_loop": strip(predicted)}


@functools.partial(jax.jit, static_argnums=0)
def _predict(agent: Agent, params: Params, steps: Transition) -> tuple[jax.Array, jax.Array]:
    context = min(_CONTEXT, len(steps.reward) - 1)
    return agent.world.predict(params, steps, context, counter_key(0, Purpose.REPORT))
