"""Changing one thing, a block's state or an action, and seeing what the model makes of it."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ..data.dataset import Dataset
from ..method import WorldModel
from ..nets import Latent
from ..records import Params
from .states import Frames, Model

_OTHER_FRAMES = 256
_CONTEXT, _FORECAST = 5, 20


class Traversal(NamedTuple):
    """What one state decodes to while some of its blocks are varied."""

    observations: np.ndarray  # [count, ...], decoded
    spread: np.ndarray  # [...]: the std of each entry of the observation over all the states tried


class Forecast(NamedTuple):
    """Observations [T, clips, ...]. The model sees the first `context`, then only the actions."""

    true: np.ndarray
    predicted: np.ndarray
    context: int


def traverse(model: Model, frames: Frames, blocks: str, count: int = 24) -> Traversal:
    """Decodes the first frame's state, with `blocks` replaced by their states in other frames.

    Those are real states, since a straight line through h would leave the ones that the decoder
    knows. The results are put in order along their main direction of change.
    """
    varied = frames.indices(blocks)
    others = np.arange(len(frames.action))[:: max(1, len(frames.action) // _OTHER_FRAMES)]
    parts = [
        part[others if index in varied else np.zeros_like(others)]
        for index, pair in enumerate(zip(*frames.latent, strict=True))
        for part in pair
    ]
    decoded = np.asarray(_decode(*model, np.hstack(parts)))
    order = _line_up(decoded)
    places = (len(order) * np.linspace(0.01, 0.99, count)).astype(int)
    return Traversal(decoded[order[places]], decoded.std(0))


def action_effect(model: Model, frames: Frames, lags: int = 5, seed: int = 0) -> np.ndarray:
    """[blocks, lags]: the share of the variance of a block's predicted z that one action explains.

    From each frame's state the prior's mean is rolled on twice, with actions drawn from the
    frames. The two rollouts differ in the first action only.
    """
    generator = np.random.default_rng(seed)
    actions = generator.choice(frames.action, (lags + 1, len(frames.action)))
    one, other = (
        _prior_means(*model, frames.latent, np.concatenate([first[None], actions[2:]]))
        for first in actions[:2]
    )
    return np.stack(
        [
            np.square(a - b).mean(1).sum(-1) / 2 / np.maximum(np.var(a, 1).sum(-1), 1e-12)
            for a, b in zip(one, other, strict=True)
        ]
    )


def forecast(model: Model, recording: Dataset, clips: int = 3, seed: int = 0) -> Forecast:
    """Open-loop predictions of some of the recording's longest clips."""
    rows, valid = recording.clips(_FORECAST)
    columns = np.random.default_rng(seed).permutation(np.flatnonzero(valid[-1]))[:clips]
    steps = jax.tree.map(lambda x: x[rows[:, columns]], recording.steps)
    context = max(1, min(_CONTEXT, len(rows) - 1))
    _, predicted = _predict(*model, steps, context, jax.random.key(seed))
    true = model.world.as_decoded(model.params, steps.observation)
    return Forecast(np.asarray(true), np.asarray(predicted), context)


def _line_up(observations: np.ndarray) -> np.ndarray:
    """Their order along their first principal component.

    Images are summed cumulatively along each side first, since a thing that moves then changes
    them in proportion to its distance.
    """
    x = observations - observations.mean(0)
    sides = [x.cumsum(1), x.cumsum(2)] if x.ndim == 4 else [x]
    points = np.hstack([side.reshape(len(x), -1) for side in sides])
    return np.linalg.eigh(points @ points.T)[1][:, -1].argsort()


_decode = jax.jit(WorldModel.decode, static_argnums=0)
_predict = jax.jit(WorldModel.predict, static_argnums=(0, 3))


@functools.partial(jax.jit, static_argnums=0)
def _prior_means(
    world: WorldModel, params: Params, start: Latent, actions: jax.Array
) -> tuple[jax.Array, ...]:
    noise = tuple(jnp.zeros((len(actions), *z.shape)) for z in start.z)
    return world.imagine(params, start, actions, noise).z
