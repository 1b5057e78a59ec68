"""IFactor's losses in plain PyTorch, for tasks that never terminate."""

import copy
import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.distributions import Normal, TanhTransform, kl_divergence
from torch.nn import functional

from ifactor_jax.config import Config
from ifactor_jax.records import Batch

from . import torch_nets as nets
from .torch_nets import features, moments

Blocks = Sequence[Tensor]
Pairs = tuple[Tensor, Tensor, Tensor, Tensor]  # x, its shuffled copy, y, and which rows count


class Noise(NamedTuple):
    """Every random draw of an update."""

    posterior: Blocks  # [T, B, z] each
    order: Tensor  # a permutation of the (T - 1) B rows of the MI terms
    starts: Tensor  # [N] indices into the T B states
    action: Tensor  # [H, N, A]
    prior: Blocks  # [H, N, z] each


class TorchAgent(nn.Module):
    mean_image: Tensor
    return_spread: Tensor
    percentiles: Tensor

    def __init__(self, config: Config, actions: int) -> None:
        super().__init__()
        model, policy, net = config.model, config.policy, config.net
        self.config, self.actions, z = config, actions, model.z_sizes
        whole, seen = sum(model.h_sizes + z), sum(model.h_sizes[:2] + z[:2])
        self.encoder = nets.encoder(config)
        decoder = nets.conv_decoder if model.images == "conv" else nets.patch_decoder
        self.decoder = decoder(whole, config)
        self.blocks = [nets.Block(index, actions, config) for index in range(4)]
        self.reward = nets.mlp(seen, model.head, 1, net)
        self.world = nn.ModuleList([self.encoder, *self.blocks, self.decoder, self.reward])
        widths = [1 + z[i] + z[j] + 2 * actions + seen for i, j in ((0, 1), (2, 3))]
        widths += [actions + z[i] + z[j] + whole for i, j in ((0, 2), (1, 3))]
        self.critics = nn.ModuleList([nets.Critic(width, config.mi.hidden) for width in widths])
        self.actor = nets.mlp(seen, policy.actor, 2 * actions, net)
        self.value = nets.mlp(seen, policy.value, 1, net)
        self.slow_value = copy.deepcopy(self.value) if policy.slow_value else None
        side = config.env.image_size
        self.register_buffer("mean_image", torch.zeros(side, side, 3))
        self.register_buffer("return_spread", torch.zeros(()))
        self.register_buffer("percentiles", torch.tensor([0.05, 0.95]), persistent=False)

    def draw_noise(self) -> Noise:
        train, policy, z = self.config.train, self.config.policy, self.config.model.z_sizes
        states = train.length * train.batch
        imagined = (policy.horizon, policy.starts or states)
        with self.mean_image.device:
            return Noise(
                [torch.randn(train.length, train.batch, size) for size in z],
                torch.randperm(states - train.batch),
                torch.randperm(states)[: imagined[1]],
                torch.randn(*imagined, self.actions),
                [torch.randn(*imagined, size) for size in z[:2]],
            )

    def observe_step(
        self, h: Blocks, z: Blocks, embedding: Tensor, action: Tensor, first: Tensor, noise: Blocks
    ) -> tuple[Blocks, Blocks, Blocks]:
        keep = ~first[:, None]
        h, z = [part * keep for part in h], [part * keep for part in z]
        h = [block(h, z, action * keep) for block in self.blocks]
        outputs = [
            block.posterior(torch.cat([part, embedding], -1))
            for block, part in zip(self.blocks, h, strict=True)
        ]
        return h, _sample(outputs, noise), outputs

    def imagine_step(
        self, h: Blocks, z: Blocks, action_noise: Tensor, noise: Blocks
    ) -> tuple[Blocks, Blocks, Tensor]:
        action, entropy = self.act(features(h, z).detach(), action_noise)
        h = [block(h, z, action) for block in self.blocks[:2]]
        outputs = [block.prior(part) for block, part in zip(self.blocks[:2], h, strict=True)]
        return h, _sample(outputs, noise), entropy

    def act(self, state: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """A reparameterised action, and the policy's entropy."""
        policy = self.config.policy
        mean, std = self.actor(state).float().chunk(2, -1)
        if policy.distribution == "tanh_normal":
            std = functional.softplus(std + math.log(math.expm1(5))) + policy.min_std
            normal = Normal(5 * torch.tanh(mean / 5), std)
            u = normal.mean + std * noise
            log_prob = normal.log_prob(u) - TanhTransform().log_abs_det_jacobian(u, u.tanh())
            return u.tanh(), -log_prob.sum(-1)
        normal = Normal(mean.tanh(), policy.min_std + (1 - policy.min_std) * (std + 2).sigmoid())
        u = normal.mean + normal.stddev * noise
        moved = u
        if policy.distribution == "censored_normal":
            moved = normal.mean + normal.stddev * noise * (u.abs() < 1)
        return moved + (u.clamp(-1, 1) - moved).detach(), normal.entropy().sum(-1)

    def image_loss(self, state: Tensor, images: Tensor) -> Tensor:
        return (self.decoder(state).float() - images).square().sum() / (2 * len(images))

    def world_loss(
        self, batch: Batch, images: Tensor, noise: Noise, updates: int
    ) -> tuple[Tensor, Blocks, Blocks, list[Pairs]]:
        """`images` are [T B, C, H, W] floats. Also returns h and z [T, B, ...], and the MI rows."""
        model, mi, steps = self.config.model, self.config.mi, batch.steps
        length, size = steps.reward.shape
        embeddings = self.encoder(images).unflatten(0, (length, size))
        h: Blocks = [steps.reward.new_zeros(size, width) for width in model.h_sizes]
        z: Blocks = [steps.reward.new_zeros(size, width) for width in model.z_sizes]
        history = []
        for t, embedding in enumerate(embeddings.unbind()):
            inputs = (
                embedding,
                steps.action[t],
                steps.is_first[t],
                [x[t] for x in noise.posterior],
            )
            h, z, outputs = self.observe_step(h, z, *inputs)
            history.append((h, z, outputs))
        h, z, outputs = (_stack(series) for series in zip(*history, strict=True))

        kls = []
        for block, part, output in zip(self.blocks, h, outputs, strict=True):
            mean, std = (x.detach().lerp(x, model.posterior_weight) for x in moments(output))
            prior = Normal(*moments(block.prior(part)))
            kls.append(kl_divergence(Normal(mean, std), prior).sum(-1))
        weighted = [beta * kl for beta, kl in zip(model.betas, kls, strict=True)]
        floor = model.free_nats * sum(model.betas[:2]) / 2
        signal = torch.where(kls[0] + kls[1] < model.free_nats, floor, weighted[0] + weighted[1])
        loss = (signal + weighted[2] + weighted[3]).mean()
        loss = loss + self.image_loss(features(h, z).flatten(0, 1), images)
        reward = self.reward(features(h[:2], z[:2]))[..., 0].float()
        loss = loss + model.reward_weight * functional.mse_loss(reward, steps.reward) / 2
        pairs = _mi_pairs(h, z, batch, noise.order)
        if any(mi.lambdas):
            i1, i2, i3, i4 = self.bounds(pairs).relu()
            ramp = min(updates / mi.ramp, 1.0) if mi.ramp else 1.0
            loss = loss - ramp * (mi.lambdas[0] * (i1 - i2) + mi.lambdas[1] * (i3 - i4))
        return loss, h, z, pairs

    def bounds(self, all_pairs: Sequence[Pairs]) -> Tensor:
        bounds = []
        for critic, (x, shuffled, y, valid) in zip(self.critics, all_pairs, strict=True):
            marginal = critic(shuffled, y).masked_fill(~valid, -math.inf).logsumexp(0)
            bounds.append((critic(x, y) * valid).sum() / valid.sum() - marginal + valid.sum().log())
        return torch.stack(bounds)

    def actor_loss(self, h: Blocks, z: Blocks, noise: Noise) -> tuple[Tensor, Tensor, Tensor]:
        """From the batch's states. Also returns the imagined features and their returns."""
        policy = self.config.policy
        h, z = ([x.detach().flatten(0, 1)[noise.starts] for x in part[:2]] for part in (h, z))
        states, entropies = [], []
        for t in range(policy.horizon):
            h, z, entropy = self.imagine_step(h, z, noise.action[t], [x[t] for x in noise.prior])
            states.append(features(h, z))
            entropies.append(entropy)
        imagined = torch.stack(states)
        rewards = self.reward(imagined)[..., 0].float().unbind()
        values = self.values(self.value, imagined).unbind()
        later = [values[-1]]
        for t in reversed(range(policy.horizon - 1)):
            later.append(
                rewards[t] + policy.discount * values[t + 1].lerp(later[-1], policy.return_lambda)
            )
        gain = returns = torch.stack(later[:0:-1])
        if policy.scale_returns:
            low, high = returns[0].detach().quantile(self.percentiles)
            self.return_spread.lerp_(high - low, 0.01)
            gain = returns / self.return_spread.clamp(min=1)
        if policy.entropy:
            gain = gain + policy.entropy * torch.stack(entropies[:-1])
        return -self._discounted_mean(gain), imagined[:-1].detach(), returns.detach()

    def value_loss(self, states: Tensor, returns: Tensor) -> Tensor:
        values = self.values(self.value, states)
        error = (values - returns).square()
        if self.slow_value is not None:
            with torch.no_grad():
                slow = self.values(self.slow_value, states)
            error = error + (values - slow).square()
        return self._discounted_mean(error) / 2

    def values(self, network: nn.Module, states: Tensor) -> Tensor:
        return self.config.policy.value_unit * network(states)[..., 0].float()

    def _discounted_mean(self, x: Tensor) -> Tensor:
        weights = self.config.policy.discount ** torch.arange(len(x), device=x.device)
        return (weights[:, None] * x).mean()


def _sample(outputs: Blocks, noise: Blocks) -> Blocks:
    return [m + s * draw for (m, s), draw in zip(map(moments, outputs), noise, strict=True)]


def _stack(series: Sequence[Blocks]) -> Blocks:
    return [torch.stack(block) for block in zip(*series, strict=True)]


def _mi_pairs(h: Blocks, z: Blocks, batch: Batch, order: Tensor) -> list[Pairs]:
    steps = batch.steps
    now = [part[1:].flatten(0, 1) for part in z]
    before = features(h, z)[:-1].flatten(0, 1).detach()
    seen_before = features(h[:2], z[:2])[:-1].flatten(0, 1).detach()
    action = steps.action[1:].flatten(0, 1)
    following = functional.pad(steps.action[2:], (0, 0, 0, 0, 0, 1)) * ~steps.is_last[1:, :, None]
    connected = ~steps.is_first[1:].flatten()
    known = connected & batch.returns_known[1:].flatten()
    returns = batch.returns[1:].flatten()
    returns = (returns - (returns * known).sum() / known.sum()) * known
    returns = (returns / (returns.square().sum() / known.sum() + 1e-8).sqrt())[:, None]

    def pairs(x: Tensor, y: Sequence[Tensor], valid: Tensor) -> Pairs:
        """Each valid row is shuffled with the next valid one in `order`."""
        ranked = order[(~valid[order]).int().argsort(stable=True)]
        partners = ranked[(ranked.argsort() + 1) % valid.sum()]
        return x, x[partners], torch.cat(list(y), -1), valid

    context = [action, following.flatten(0, 1), seen_before]
    return [
        pairs(returns, [now[0], now[1], *context], known),
        pairs(returns, [now[2], now[3], *context], known),
        pairs(action, [now[0], now[2], before], connected),
        pairs(action, [now[1], now[3], before], connected),
    ]
