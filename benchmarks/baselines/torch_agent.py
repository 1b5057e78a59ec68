"""IFactor's losses in plain PyTorch, for tasks that never terminate."""

import copy
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.distributions import Normal, TanhTransform, kl_divergence
from torch.nn import functional

from ifactor_jax.config import Config
from ifactor_jax.records import Batch

from . import torch_nets as nets
from .torch_information import ESTIMATORS, questions
from .torch_nets import Blocks, features, moments
from .torch_views import WholeImage


class Noise(NamedTuple):
    """Every random draw of an update."""

    posterior: Blocks  # [T, B, z] each
    order: Tensor  # a permutation of the (T - 1) B rows of the MI terms
    starts: Tensor  # [N] indices into the states after the burn-in
    action: Tensor  # [H, N, A]
    prior: Blocks  # [H, N, z] each


class TorchAgent(nn.Module):
    return_spread: Tensor
    percentiles: Tensor

    def __init__(self, config: Config, actions: int, view: WholeImage) -> None:
        super().__init__()
        model, policy, net = config.model, config.policy, config.net
        self.config, self.actions, self.view = config, actions, view
        seen = sum(model.h_sizes[:2] + model.z_sizes[:2])
        self.blocks = [nets.Block(index, actions, config) for index in range(4)]
        self.reward = nets.mlp(seen, model.head, 1, net)
        self.world = nn.ModuleList([view.encoder, *self.blocks, view, self.reward])
        width = len(view.of_controllable(torch.zeros(4, model.embedding).unbind()))
        self.critics: nn.Module = ESTIMATORS[config.mi.estimator](config, actions, width)
        self.actor = nets.mlp(seen, policy.actor, 2 * actions, net)
        self.value = nets.mlp(seen, policy.value, 1, net)
        self.slow_value = copy.deepcopy(self.value) if policy.slow_value else None
        self.register_buffer("return_spread", torch.zeros(()))
        self.register_buffer("percentiles", torch.tensor([0.05, 0.95]), persistent=False)

    def draw_noise(self) -> Noise:
        train, policy, z = self.config.train, self.config.policy, self.config.model.z_sizes
        states = train.length * train.batch
        usable = states - policy.burn_in * train.batch
        imagined = (policy.horizon, policy.starts or usable)
        with self.return_spread.device:
            return Noise(
                [torch.randn(train.length, train.batch, size) for size in z],
                torch.randperm(states - train.batch),
                torch.randperm(usable)[: imagined[1]],
                torch.randn(*imagined, self.actions),
                [torch.randn(*imagined, size) for size in z[:2]],
            )

    def observe_step(
        self, h: Blocks, z: Blocks, seen: Blocks, action: Tensor, first: Tensor, noise: Blocks
    ) -> tuple[Blocks, Blocks, Blocks]:
        keep = ~first[:, None]
        h, z = [part * keep for part in h], [part * keep for part in z]
        h = [block(h, z, action * keep) for block in self.blocks]
        outputs = [
            block.posterior(torch.cat([part, embedding], -1))
            for block, part, embedding in zip(self.blocks, h, seen, strict=True)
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

    def embed(self, batch: Batch) -> tuple[Any, Blocks]:
        """What the view rebuilds, and each block's embeddings [T, B, E]."""
        seen = self.view.seen(batch)
        return seen, [x.unflatten(0, batch.returns.shape) for x in self.view.embed(seen)]

    def world_loss(
        self, batch: Batch, noise: Noise, updates: int
    ) -> tuple[Tensor, Blocks, Blocks, Any]:
        """Also returns h and z [T, B, ...], and the inputs of the MI critics."""
        model, mi, steps = self.config.model, self.config.mi, batch.steps
        size, (seen, embeddings) = steps.reward.shape[1], self.embed(batch)
        h: Blocks = [steps.reward.new_zeros(size, width) for width in model.h_sizes]
        z: Blocks = [steps.reward.new_zeros(size, width) for width in model.z_sizes]
        history = []
        for t, embedding in enumerate(zip(*(x.unbind() for x in embeddings), strict=True)):
            inputs = (
                embedding,
                steps.action[t],
                steps.is_first[t],
                [x[t] for x in noise.posterior],
            )
            h, z, outputs = self.observe_step(h, z, *inputs)
            history.append((h, z, outputs))
        h, z, outputs = (_stack(series) for series in zip(*history, strict=True))
        loss = self.model_terms(h, z, outputs, seen, steps.reward)
        controllable = self.view.of_controllable(embeddings)[1:].flatten(0, 1)
        rows = (self.questions(h, z, batch), controllable, noise.order)
        if any(mi.lambdas):
            i1, i2, i3, i4 = self.critics(*rows)[0].relu()
            ramp = min(updates / mi.ramp, 1.0) if mi.ramp else 1.0
            loss = loss - ramp * (mi.lambdas[0] * (i1 - i2) + mi.lambdas[1] * (i3 - i4))
        return loss, h, z, rows

    questions = staticmethod(questions)

    def model_terms(
        self, h: Blocks, z: Blocks, outputs: Blocks, seen: Any, reward: Tensor
    ) -> Tensor:
        model, kls = self.config.model, []
        for block, part, output in zip(self.blocks, h, outputs, strict=True):
            mean, std = (x.detach().lerp(x, model.posterior_weight) for x in moments(output))
            prior = Normal(*moments(block.prior(part)))
            kls.append(kl_divergence(Normal(mean, std), prior).sum(-1))
        weighted = [beta * kl for beta, kl in zip(model.betas, kls, strict=True)]
        floor = model.free_nats * sum(model.betas[:2]) / 2
        signal = torch.where(kls[0] + kls[1] < model.free_nats, floor, weighted[0] + weighted[1])
        loss = (signal + weighted[2] + weighted[3]).mean()
        loss = loss + self.view.loss(features(h, z).flatten(0, 1), seen)
        expected = self.reward(features(h[:2], z[:2]))[..., 0].float()
        return loss + model.reward_weight * functional.mse_loss(expected, reward) / 2

    def actor_loss(self, h: Blocks, z: Blocks, noise: Noise) -> tuple[Tensor, Tensor, Tensor]:
        """From the batch's states. Also returns the imagined features and their returns."""
        policy = self.config.policy
        h, z = (
            [x[policy.burn_in :].detach().flatten(0, 1)[noise.starts] for x in part[:2]]
            for part in (h, z)
        )
        states, entropies = [], []
        for t in range(policy.horizon):
            h, z, entropy = self.imagine_step(h, z, noise.action[t], [x[t] for x in noise.prior])
            states.append(features(h, z))
            entropies.append(entropy)
        return self.policy_terms(torch.stack(states), torch.stack(entropies))

    def policy_terms(self, imagined: Tensor, entropies: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        policy = self.config.policy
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
            gain = gain + policy.entropy * entropies[:-1]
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
