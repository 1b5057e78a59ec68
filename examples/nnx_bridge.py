"""Our RSSM and MI terms in a Flax NNX model, through its Linen bridge."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx

from ifactor_jax.nets import BlockRSSM
from ifactor_jax.objectives import MITerms, gaussian_kl, mi_gain

T, B = 8, 32
RSSM = BlockRSSM(h_sizes=(16, 4, 4, 4), z_sizes=(2, 1, 1, 1), action_size=1, embedding_size=16)
IS_FIRST = jnp.zeros((T, B), bool).at[0].set(True)


def make_batch(key: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Observations, actions and rewards [T, B, ...]. The action moves the rewarded coordinate."""
    action, drift = jax.random.uniform(key, (2, T, B, 1), minval=-1, maxval=1)
    observation = jnp.concatenate([action, drift], -1).cumsum(0)
    return observation, action, observation[..., 0]


class WorldModel(nnx.Module):
    def __init__(self, rngs: nnx.Rngs) -> None:
        self.encoder = nnx.Linear(2, 16, rngs=rngs)
        self.decoder = nnx.Linear(33, 2, rngs=rngs)
        self.rssm = nnx.bridge.ToNNX(RSSM, rngs=rngs).lazy_init(RSSM.initial(B), method="prior")

    def __call__(self, observation: jax.Array, action: jax.Array, key: jax.Array) -> tuple:
        inputs = (nnx.tanh(self.encoder(observation / 4)), action, IS_FIRST)
        latent, posteriors = self.rssm(RSSM.initial(B), *inputs, RSSM.noise(key, (T, B)))
        kl = sum(map(gaussian_kl, posteriors, self.rssm(latent, method="prior")))
        error = jnp.square(self.decoder(latent.features()) - observation).sum(-1)
        return jnp.mean(error + 0.1 * kl), latent


@nnx.jit
def update(world: WorldModel, critics: nnx.Module, optimizers: tuple, key: jax.Array) -> tuple:
    batch_key, noise_key, shuffle_key = jax.random.split(key, 3)
    observation, action, reward = make_batch(batch_key)
    rest = (action, reward, IS_FIRST, shuffle_key)

    def world_loss(world: WorldModel, critics: nnx.Module) -> tuple:
        loss, latent = world(observation, action, noise_key)
        bounds = critics(latent, *rest)
        return loss - mi_gain(bounds, (0.1, 0.1)), (latent, bounds)

    (loss, (latent, bounds)), grads = nnx.value_and_grad(world_loss, has_aux=True)(world, critics)
    optimizers[0].update(world, grads)
    optimizers[1].update(critics, nnx.grad(lambda x: -x(latent, *rest).sum())(critics))
    return loss, bounds


@nnx.jit
def make_models(key: jax.Array) -> tuple:
    rngs, (_, action, reward) = nnx.Rngs(key), make_batch(key)
    states = jax.tree.map(lambda x: jnp.stack([x] * T), RSSM.initial(B))
    world, critics = WorldModel(rngs), nnx.bridge.ToNNX(MITerms(hidden=(16,)), rngs=rngs)
    critics.lazy_init(states, action, reward, IS_FIRST, key)
    optimizers = tuple(nnx.Optimizer(x, optax.adam(1e-2), wrt=nnx.Param) for x in (world, critics))
    return world, critics, optimizers


def train(key: jax.Array) -> tuple[jax.Array, jax.Array]:
    world, critics, optimizers = make_models(key)
    results = [update(world, critics, optimizers, key) for key in jax.random.split(key, 150)]
    return jax.tree.map(lambda *xs: np.stack(xs), *results)


if __name__ == "__main__":
    loss, bounds = train(jax.random.key(0))
    print(f"The loss fell from {loss[0]:.2f} to {loss[-1]:.2f}.")
    print("I1 to I4, in nats:", bounds[-50:].mean(0))
