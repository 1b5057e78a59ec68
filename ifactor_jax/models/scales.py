"""`model.standardise`: running statistics that bring vectors and rewards to a size near 1."""

import jax
import jax.numpy as jnp

from ..records import Array, Batch, EnvSpec, Transition

Scales = dict[str, jax.Array]

_LIMIT = 10.0  # on the size of what comes out
_RESOLUTION = 1e-6  # of float32: a smaller spread about a large mean is rounding


def initial(spec: EnvSpec) -> Scales:
    scales = {"reward_square": jnp.zeros(()), "reward_most": jnp.zeros(())}
    if vector := spec.observation.get("vector"):
        scales |= {"mean": jnp.zeros(vector.shape), "variance": jnp.ones(vector.shape)}
    return scales


def track(scales: Scales, steps: Transition, share: Array) -> Scales:
    """The statistics of a mixture in which `steps` [T, B, ...] have that share."""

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


def standard_vector(scales: Scales, vector: Array) -> jax.Array:
    scales = jax.lax.stop_gradient(scales)
    std = jnp.maximum(jnp.sqrt(scales["variance"]), _RESOLUTION * jnp.abs(scales["mean"]))
    return jnp.clip((vector - scales["mean"]) / jnp.where(std > 0, std, 1), -_LIMIT, _LIMIT)


def standard_rewards(scales: Scales, batch: Batch) -> Batch:
    """They are divided and not shifted, since a shift would change the worth of ending."""
    unit = jnp.maximum(jnp.sqrt(scales["reward_square"]), scales["reward_most"] / _LIMIT)
    unit = jax.lax.stop_gradient(jnp.where(unit > 0, unit, 1))
    steps = batch.steps._replace(reward=batch.steps.reward / unit)
    return batch._replace(steps=steps, returns=batch.returns / unit)
