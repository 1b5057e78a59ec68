"""Changing one thing, a block's state or an action, and seeing what the model makes of it."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ..models.base import Params
from ..models.blocks import BlockModel
from ..models.open_loop import follow
from ..nets import Latent
from ..recordings.recording import Recording
from .states import Frames, Model

_DONORS = 256
_CONTEXT, _FORECAST = 5, 20


class Traversal(NamedTuple):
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
    donors = np.arange(len(frames.action))[:: max(1, len(frames.action) // _DONORS)]
    parts = [
        part[donors if index in varied else np.zeros_like(donors)]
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


def forecast(model: Model, recording: Recording, clips: int = 3, seed: int = 0) -> Forecast:
    """Open-loop predictions of some of the recording's longest clips."""
    rows, valid = recording.clips(_FORECAST)
    columns = np.random.default_rng(seed).permutation(np.flatnonzero(valid[-1]))[:clips]
    steps = jax.tree.map(lambda x: x[rows[:, columns]], recording.steps)
    context = max(1, min(_CONTEXT, len(rows) - 1))
    predict = jax.jit(model.world.predict, static_argnums=2)
    _, predicted = predict(model.params, steps, context, jax.random.key(seed))
    true = model.world.senses.shown(model.params, steps.observation)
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


@functools.partial(jax.jit, static_argnums=0)
def _decode(world: BlockModel, params: Params, features: jax.Array) -> jax.Array:
    return world.senses.decode(params, features)


@functools.partial(jax.jit, static_argnums=0)
def _prior_means(
    world: BlockModel, params: Params, start: Latent, actions: jax.Array
) -> tuple[jax.Array, ...]:
    noise = tuple(jnp.zeros((len(actions), *z.shape)) for z in start.z)
    return follow(functools.partial(world.imagine, params), start, actions, noise).z
