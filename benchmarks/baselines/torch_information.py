"""The critics of I1 .. I4 in plain PyTorch: the paper's joint ones, and our conditional ones."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ifactor_jax.config import Config, NetConfig
from ifactor_jax.records import Batch

from . import torch_nets as nets
from .torch_nets import Blocks, features


class Question(NamedTuple):
    """Rows of one term."""

    target: Tensor
    evidence: Tensor
    context: Tensor
    valid: Tensor


def questions(h: Blocks, z: Blocks, batch: Batch) -> list[Question]:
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
    context = torch.cat([action, following.flatten(0, 1), seen_before], -1)
    return [
        Question(returns, torch.cat(now[:2], -1), context, known),
        Question(returns, torch.cat(now[2:], -1), context, known),
        Question(action, torch.cat(now[::2], -1), before, connected),
        Question(action, torch.cat(now[1::2], -1), before, connected),
    ]


class Joint(nn.ModuleList):
    """Questions -> the Donsker-Varadhan bounds [4], and the critics' loss."""

    def __init__(self, config: Config, actions: int, embedding: int) -> None:
        net = NetConfig(activation="relu", norm=False)
        widths = map(sum, _widths(config, actions))
        super().__init__([nets.mlp(x, config.mi.hidden, 1, net) for x in widths])

    def forward(
        self, asked: Sequence[Question], embedding: Tensor, order: Tensor
    ) -> tuple[Tensor, Tensor]:
        bounds = []
        for critic, (x, *y, valid) in zip(self, asked, strict=True):
            # Each valid row is shuffled with the next valid one in `order`.
            ranked = order[(~valid[order]).int().argsort(stable=True)]
            shuffled = x[ranked[(ranked.argsort() + 1) % valid.sum()]]
            paired, apart = (
                10 * torch.tanh(critic(torch.cat([own, *y], -1))[..., 0].float() / 10)
                for own in (x, shuffled)
            )
            marginal = apart.masked_fill(~valid, -math.inf).logsumexp(0) - valid.sum().log()
            bounds.append((paired * valid).sum() / valid.sum() - marginal)
        return torch.stack(bounds), -torch.stack(bounds).sum()


class Predictor(nn.Module):
    def __init__(self, widths: Sequence[int], hidden: Sequence[int]) -> None:
        super().__init__()
        self.context, self.evidence = (
            nn.Linear(widths[2], hidden[0]),
            nn.Linear(widths[1], hidden[0]),
        )
        self.head = nets.mlp(hidden[0], hidden[1:], widths[0], NetConfig(norm=False))

    def forward(self, question: Question) -> Tensor:
        """[2, X]: the mean squared errors without the evidence, and with it."""
        context = self.context(question.context)
        hidden = functional.silu(torch.stack([context, context + self.evidence(question.evidence)]))
        squares = (self.head(hidden).float() - question.target).square() * question.valid[:, None]
        return squares.sum(1) / question.valid.sum()


class Conditional(nn.ModuleList):
    """Questions -> the informations [4] that prediction finds, and the predictors' loss."""

    def __init__(self, config: Config, actions: int, embedding: int) -> None:
        widths = _widths(config, actions)
        widths[2][1] = embedding
        super().__init__([Predictor(x, config.mi.hidden) for x in widths])

    def forward(
        self, asked: Sequence[Question], embedding: Tensor, order: Tensor
    ) -> tuple[Tensor, Tensor]:
        asked = [*asked[:2], asked[2]._replace(evidence=embedding), asked[3]]
        errors = [predict(question) for predict, question in zip(self, asked, strict=True)]
        logs = [(x + 0.01).log().sum(1) for x in errors]
        return torch.stack([(x[0] - x[1]) / 2 for x in logs]), torch.cat(errors, -1).sum() / 2


ESTIMATORS = {"joint": Joint, "conditional": Conditional}


def _widths(config: Config, actions: int) -> list[list[int]]:
    """Each question's target, evidence and context."""
    h, z = config.model.h_sizes, config.model.z_sizes
    context, state = 2 * actions + sum(h[:2] + z[:2]), sum(h + z)
    of_return = [[1, sum(x), context] for x in (z[:2], z[2:])]
    return of_return + [[actions, sum(x), state] for x in (z[::2], z[1::2])]
