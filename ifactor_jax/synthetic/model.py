"""Every method of the study: an encoder, and a loss on windows of three frames."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.scipy.stats import laplace, norm

from ..config import SyntheticConfig
from .layers import Bend, InvertibleEncoder, LeakyMLP, LeakyMLPs
from .priors import MaskedPrior
from .windows import Windows

_WIDTH = 64
_TOTAL_CORRELATION = 10.0  # FactorVAE's weight, in units of beta
_MIN_REWARD_STD = 0.05
_SLANT_GAIN = 0.3
REDRAWN = ("prior", "reward", "reward_log_std")  # parameters that depend on the latents' order


class Model(nn.Module):
    """`order` [K], a variable that is not learned, deals the coordinates into the blocks."""

    config: SyntheticConfig
    sizes: tuple[int, ...]  # of the blocks

    def setup(self) -> None:
        size, self.bend = sum(self.sizes), Bend()
        self.order = self.variable("blocks", "order", jnp.arange, size).value
        if self.config.kind == "invertible":
            self.flow = InvertibleEncoder()
            self.reward_log_std = self.param("reward_log_std", nn.initializers.zeros, ())
        else:
            slants = size * size if self.config.kind == "full_vae" else 0
            self.encoder = LeakyMLP((_WIDTH,) * 3, 2 * size + slants)
            self.decoder = LeakyMLP((_WIDTH,) * 2, size)
        self.prior = MaskedPrior(self.config.method, self.sizes)
        self.reward, self.other_reward = LeakyMLP((16,), 1), LeakyMLP((16,), 1)
        self.discriminator = LeakyMLP((_WIDTH,) * 2, 1)
        self.contrast = LeakyMLPs((32,), 1)

    def encode(self, observation: jax.Array) -> jax.Array:
        """[..., K]: the latents, or the posterior's mean."""
        if self.config.kind == "invertible":
            return self.flow(observation)[0][..., self.order]
        return self.encoder(observation)[..., self.order]

    def __call__(self, windows: Windows, key: jax.Array) -> jax.Array:
        """[]: the loss per window."""
        if self.config.method == "pcl":
            return self._contrastive_loss(self.encode(windows.observation))
        if self.config.kind == "invertible":
            return self._exact_loss(windows)
        return self._variational_loss(windows, key)

    def _exact_loss(self, windows: Windows) -> jax.Array:
        """The negative log-likelihood. A window's first frames count where the episode's do."""
        z, log_det = self.flow(windows.observation)
        last = self._last_log_density(z, windows.action) + log_det[:, 2]
        z = z[..., self.order]
        first = norm.logpdf(z[:, :2]).sum((1, 2)) + log_det[:, :2].sum(1)
        likelihood = last + first * windows.from_start * self.config.independent_starts
        if (reward := self._reward(z)) is not None:
            std = jnp.exp(self.reward_log_std) + _MIN_REWARD_STD
            likelihood += norm.logpdf(windows.reward, reward, std).sum(1)
        return -likelihood.mean()

    def _variational_loss(self, windows: Windows, key: jax.Array) -> jax.Array:
        noise_key, shuffle_key = jax.random.split(key)
        z, log_q = self._sample_posterior(windows.observation, noise_key)
        loss = jnp.square(self.decoder(z) - windows.observation).sum((1, 2))
        log_p = norm.logpdf(z[:, :2]).sum((1, 2)) + self._last_log_density(z, windows.action)
        loss += self.config.beta * (log_q.sum(1) - log_p)
        z = z[..., self.order]
        if (reward := self._reward(z)) is not None:
            loss += jnp.square(reward - windows.reward).sum(1)
        if self.config.method == "factor_vae":
            loss += self._total_correlation(z, shuffle_key)
        return loss.mean()

    def _sample_posterior(self, frames: jax.Array, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        """z [..., K] and log q(z) [...].

        A diagonal Gaussian fits only a decoder whose Jacobian has orthogonal columns, so it turns
        the latents away from the true ones. `full_vae` slants its noise by a triangular matrix.
        """
        size = sum(self.sizes)
        mean, log_variance, slants = jnp.split(self.encoder(frames), [size, 2 * size], -1)
        draws = jax.random.normal(key, mean.shape)
        noise = jnp.exp(log_variance / 2) * draws
        if self.config.kind == "full_vae":
            below = _SLANT_GAIN * jnp.tril(slants.reshape(*mean.shape, size), -1)
            noise += (below * noise[..., None, :]).sum(-1)
        return mean + noise, (norm.logpdf(draws) - log_variance / 2).sum(-1)

    def _last_log_density(self, z: jax.Array, action: jax.Array) -> jax.Array:
        """[N], from z in the encoder's order. Only the paper's VAE has no bend in its priors."""
        if self.config.method in ("beta_vae", "factor_vae"):
            return norm.logpdf(z[:, 2]).sum(-1)
        if self.config.method == "slow_vae":
            return laplace.logpdf(z[:, 2] - z[:, 1]).sum(-1)
        is_papers = self.config.kind == "vae"
        bent, log_slopes = (z[:, 2], jnp.zeros(1)) if is_papers else self.bend(z[:, 2])
        return self.prior(z[..., self.order], action, bent[:, self.order]) + log_slopes.sum(-1)

    def _reward(self, z: jax.Array) -> jax.Array | None:
        first, both = self.sizes[0], sum(self.sizes[:2])
        if self.config.method == "ifactor":
            return self.reward(z[..., :both])[..., 0]
        if self.config.method == "denoised_mdp":
            return (self.reward(z[..., :first]) + self.other_reward(z[..., first:both]))[..., 0]
        return None

    def _total_correlation(self, z: jax.Array, key: jax.Array) -> jax.Array:
        """[N]: FactorVAE's penalty. Its gradient also trains the discriminator, by its own loss."""
        fixed = jax.lax.stop_gradient(z)
        shuffled = jax.random.permutation(key, fixed, 0, independent=True)
        real, fake = self.discriminator(jnp.stack([fixed, shuffled]))
        own_loss = (nn.softplus(-real) + nn.softplus(fake)).mean()
        module, variables = self.discriminator.unbind()
        logits = jnp.asarray(module.apply(jax.lax.stop_gradient(variables), z))
        penalty = _TOTAL_CORRELATION * self.config.beta * logits.sum((1, 2))
        return penalty + own_loss - jax.lax.stop_gradient(own_loss)

    def _contrastive_loss(self, z: jax.Array) -> jax.Array:
        """PCL: tell each coordinate's own history from that of another window."""
        other = z.at[:, :2].set(jnp.roll(z[:, :2], len(z) // 2, 0))
        by_coordinate = jnp.concatenate([z, other]).transpose(2, 0, 1)
        real, fake = jnp.split(self.contrast(by_coordinate).sum((0, 2)), 2)
        return (nn.softplus(-real) + nn.softplus(fake)).mean()
