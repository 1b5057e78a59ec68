"""`model.standardise`: running statistics that bring vectors and rewards to a size near 1."""

from collections.abc import Mapping

import jax
import jax.numpy as jnp

from ..records import Array, Batch, EnvSpec, Transition

Scales = dict[str, jax.Array]

_LIMIT = 10.0  # standardised values are clipped to it
_RESOLUTION = 1e-6  # of float32: a smaller std about a large mean is rounding


def initial(spec: EnvSpec) -> Scales:
    """The statistics before any batch. Checkpoints store them by these names."""
    scales = {"reward_square": jnp.zeros(()), "reward_most": jnp.zeros(())}
    if vector := spec.observation.get("vector"):
        scales |= {"mean": jnp.zeros(vector.shape), "variance": jnp.ones(vector.shape)}
    return scales


def update(scales: Scales, steps: Transition, share: Array) -> Scales:
    """The statistics after mixing in `steps` [T, B, ...], which get that `share` of the weight."""

    def mix(name: str, seen: jax.Array) -> jax.Array:
        return (1 - share) * scales[name] + share * seen

    new = {
        "reward_square": mix("reward_square", jnp.square(steps.reward).mean()),
        "reward_most": jnp.maximum(scales["reward_most"], jnp.abs(steps.reward).max()),
    }
    if "mean" in scales:
        vectors = steps.observation["vector"]
        # Summing the differences from one sample keeps a constant coordinate's mean exact.
        offsets = vectors - vectors[0, 0]
        shift = vectors[0, 0] + offsets.mean((0, 1)) - scales["mean"]
        new["mean"] = scales["mean"] + share * shift
        new["variance"] = mix("variance", offsets.var((0, 1)) + (1 - share) * jnp.square(shift))
    return new


def vector_unit(scales: Scales) -> jax.Array:
    """[D]: what a vector is divided by, once its mean is taken off."""
    std = jnp.maximum(jnp.sqrt(scales["variance"]), _RESOLUTION * jnp.abs(scales["mean"]))
    return jnp.where(std > 0, std, 1)


def reward_unit(scales: Scales) -> jax.Array:
    """[]: what a reward is divided by."""
    unit = jnp.maximum(jnp.sqrt(scales["reward_square"]), scales["reward_most"] / _LIMIT)
    return jnp.where(unit > 0, unit, 1)


def standard_observation(scales: Scales, observation: Mapping[str, Array]) -> Mapping[str, Array]:
    """`observation`, with its vector [..., D] standardised and clipped, if it has one."""
    if "vector" not in observation:
        return observation
    scales = jax.lax.stop_gradient(scales)  # they are statistics, which no loss may move
    vector = (observation["vector"] - scales["mean"]) / vector_unit(scales)
    return {**observation, "vector": jnp.clip(vector, -_LIMIT, _LIMIT)}


def standard_batch(scales: Scales, batch: Batch) -> Batch:
    """Rewards are divided and not shifted, since a shift would change the value of terminating."""
    unit = jax.lax.stop_gradient(reward_unit(scales))
    observation = standard_observation(scales, batch.steps.observation)
    steps = batch.steps._replace(observation=observation, reward=batch.steps.reward / unit)
    return batch._replace(steps=steps, returns=batch.returns / unit)
