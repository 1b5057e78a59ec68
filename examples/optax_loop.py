"""Our RSSM and MI terms in your own Optax loop, with your own encoder, block sizes and graph."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

from ifactor_jax.nets import Block, BlockRSSM
from ifactor_jax.objectives import MITerms, gaussian_kl, mi_gain

T, B = 8, 32
GRAPH = (
    Block(parents=(0,), controllable=True, rewarding=True),
    Block(parents=(1,), controllable=False, rewarding=False),
)
RSSM = BlockRSSM(h_sizes=(16, 8), z_sizes=(2, 2), action_size=1, embedding_size=16, graph=GRAPH)
CRITICS = MITerms(hidden=(16,), graph=GRAPH)
ADAM = optax.adam(1e-2)


def make_batch(key: jax.Array) -> dict[str, jax.Array]:
    """[T, B, ...]: the action moves one coordinate, which is rewarded. The other drifts."""
    action, drift = jax.random.uniform(key, (2, T, B, 1), minval=-1, maxval=1)
    observation = jnp.concatenate([action, drift], -1).cumsum(0)
    is_first = jnp.zeros((T, B), bool).at[0].set(True)
    return dict(observation=observation, action=action, reward=observation[..., 0], first=is_first)


class WorldModel(nn.Module):
    @nn.compact
    def __call__(self, batch: dict[str, jax.Array], key: jax.Array) -> tuple[jax.Array, Any]:
        rssm, embedding = RSSM.copy(), nn.tanh(nn.Dense(16)(batch["observation"] / 4))
        inputs = (embedding, batch["action"], batch["first"], rssm.noise(key, (T, B)))
        latent, posteriors = rssm(rssm.initial(B), *inputs)
        kl = sum(map(gaussian_kl, posteriors, rssm.prior(latent)))
        error = jnp.square(nn.Dense(2)(latent.features()) - batch["observation"]).sum(-1)
        error += jnp.square(nn.Dense(1)(latent.first(1).features())[..., 0] - batch["reward"])
        return jnp.mean(error + 0.1 * kl), latent


def losses(world: Any, critics: Any, key: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The model's loss, and the four bounds."""
    batch_key, noise_key, shuffle_key = jax.random.split(key, 3)
    batch = make_batch(batch_key)
    loss, latent = WorldModel().apply(world, batch, noise_key)
    inputs = (latent, batch["action"], batch["reward"], batch["first"], shuffle_key)
    bounds: Any = CRITICS.apply(critics, *inputs)
    return loss - mi_gain(bounds, (0.1, 0.1)), bounds


def update(carry: Any, key: jax.Array) -> tuple[Any, Any]:
    params, adam = carry
    (loss, bounds), pull_back = jax.vjp(lambda x, y: losses(x, y, key), *params)
    # The model lowers its loss. The critics raise every bound, also those that the model lowers.
    grads = pull_back((1.0, jnp.zeros(4)))[0], pull_back((0.0, -jnp.ones(4)))[1]
    changes, adam = ADAM.update(grads, adam)
    return (optax.apply_updates(params, changes), adam), (loss, bounds)


@jax.jit
def train(key: jax.Array) -> tuple[jax.Array, jax.Array]:
    batch = make_batch(key)
    (_, latent), world = WorldModel().init_with_output(key, batch, key)
    critics = CRITICS.init(key, latent, batch["action"], batch["reward"], batch["first"], key)
    start = ((world, critics), ADAM.init((world, critics)))
    return jax.lax.scan(update, start, jax.random.split(key, 300))[1]


if __name__ == "__main__":
    loss, bounds = train(jax.random.key(0))
    print(f"The loss fell from {loss[0]:.2f} to {loss[-1]:.2f}.")
    print("I1 to I4, in nats:", bounds[-50:].mean(0))
