"""Running a world model over datasets, and keeping some of its states."""

import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ..common.trees import joined
from ..data.dataset import Dataset
from ..method import WorldModel
from ..nets import Latent
from ..records import Params, Transition

_CLIP = 32  # steps after which the state is cleared, which keeps it like a training sequence's
_SETTLING = 4  # steps that the state is given to gather speeds before it is scored
_BATCH = 32
_EXPORT_CHUNK = 1024


class Model(NamedTuple):
    """A world model with its parameters."""

    world: WorldModel
    params: Params


class Frames(NamedTuple):
    """Single steps, [N, ...], with the model's sampled state at each."""

    latent: Latent
    observation: np.ndarray  # the cameras side by side, or else the vector in the model's units
    action: np.ndarray
    factors: Mapping[str, np.ndarray]
    kl: np.ndarray  # [N, blocks]: nats per step, averaged over the frame's whole clip

    def features(self, blocks: str) -> np.ndarray:
        """[N, F]: (h, z) of blocks such as "3" or "1,2"."""
        return np.hstack([part[i] for i in self.indices(blocks) for part in self.latent])

    def indices(self, blocks: str) -> list[int]:
        """The indices, from 0, of blocks such as "3" or "1,2"."""
        known = [str(block + 1) for block in range(len(self.latent.h))]
        named = str(blocks).replace(" ", "").split(",")
        if not set(named) <= set(known):
            raise ValueError(f"blocks are among {','.join(known)}, joined by commas: {blocks!r}")
        return list(map(known.index, named))

    def block_sets(self, of_four: Sequence[str]) -> Sequence[str]:
        """`of_four` for IFactor, and else each block alone."""
        count = len(self.latent.h)
        return of_four if count == 4 else [str(block + 1) for block in range(count)]

    @staticmethod
    def join(parts: Sequence["Frames"]) -> "Frames":
        whole = joined(parts)
        return whole._replace(factors={name: whole.factors[name] for name in parts[0].factors})


def sample_frames(model: Model, recording: Dataset, count: int, seed: int = 0) -> Frames:
    """At most `count` different frames, spread as evenly as may be over the recording's clips.

    The same recording and seed give the same frames for any model.
    """
    generator, (rows, valid) = np.random.default_rng(seed), recording.clips(_CLIP)
    times, clips = _choose_frames(valid, count, generator)
    used, clips = np.unique(clips, return_inverse=True)
    parts = []
    for first in range(0, len(used), _BATCH):
        columns = np.resize(used[first : first + _BATCH], _BATCH)
        steps = jax.tree.map(lambda x, at=rows[:, columns]: x[at], recording.steps)
        key = jax.random.key(generator.integers(2**31))
        latent, kl = jax.device_get(_infer(*model, steps, key))
        mine = clips // _BATCH == first // _BATCH
        at = (times[mine], clips[mine] - first)
        picked = recording[rows[:, columns][at]]
        kl = np.mean(kl, 0, where=valid[:, columns, None])[at[1]]
        latent = jax.tree.map(lambda x, at=at: x[at], latent)
        shown = np.asarray(model.world.as_decoded(model.params, picked.steps.observation))
        parts.append(Frames(latent, shown, picked.steps.action, picked.factors, kl))
    return Frames.join(parts)


def _choose_frames(
    valid: np.ndarray, count: int, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Places in `valid` [T, clips]. Every clip gives one frame before any gives a second."""
    settled = valid & (np.arange(len(valid))[:, None] >= np.minimum(_SETTLING, valid.sum(0) - 1))
    turn = np.where(settled, generator.random(valid.shape), 2).argsort(0).argsort(0)
    times, clips = np.nonzero(settled)
    chosen = np.argsort(turn[times, clips] + generator.random(len(times)))[:count]
    return times[chosen], clips[chosen]


def block_latents(model: Model, recording: Dataset) -> list[np.ndarray]:
    """Each block's (h, z) at every step, [N, F]. z is the posterior's mean, not a sample."""
    latent, chunks = model.world.initial(1), []
    for start in range(0, len(recording), _EXPORT_CHUNK):
        rows = np.minimum(start + np.arange(_EXPORT_CHUNK), len(recording) - 1)[:, None]
        steps = jax.tree.map(lambda x, rows=rows: x[rows], recording.steps)
        states = jax.device_get(_observe(*model, latent, steps, None))
        latent = jax.tree.map(lambda x: x[-1], states)
        chunks.append(
            [np.hstack([h[:, 0], z[:, 0]]) for h, z in zip(states.h, states.z, strict=True)]
        )
    return [np.concatenate(block)[: len(recording)] for block in zip(*chunks, strict=True)]


@functools.partial(jax.jit, static_argnums=0)
def _infer(
    world: WorldModel, params: Params, steps: Transition, key: jax.Array
) -> tuple[Latent, jax.Array]:
    noise = world.rssm.noise(key, steps.reward.shape)
    latent, kl = world.infer(
        params, world.embed(params, steps.observation, steps.is_first), steps, noise
    )
    return latent, jnp.stack(kl, -1)


_observe = jax.jit(WorldModel.observe, static_argnums=0)
