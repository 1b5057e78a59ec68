"""Step 5, information: the four mutual informations, which the model raises or lowers.

Each has a critic, which learns on fixed latents. The model in turn sees the critics as fixed.
"""

import dataclasses
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from ..config import MIConfig
from ..nets import BlockRSSM
from ..objectives.conditional_information import Predictors, questions
from ..objectives.mi_terms import MI_NAMES, MICritics, mi_gain, mi_pairs
from ..records import Metrics, Params
from .parts import Auxiliary, Forward, Losses, Term, apply


@dataclasses.dataclass(frozen=True)
class Information(Auxiliary):
    """The paper's form, as differences of joint informations, each bounded by equation 6."""

    config: MIConfig
    rssm: BlockRSSM
    steps: int = 1

    @property
    def critics(self) -> nn.Module:
        return MICritics(self.config.hidden)

    def rows(self, forward: Forward) -> Any:
        """What the critics read of a batch."""
        return mi_pairs(self.rssm.graph, forward.latent, forward.batch, forward.key)

    def estimate(self, params: Params, rows: Any) -> tuple[jax.Array, jax.Array]:
        """I1 .. I4 [4] in nats, and the critics' own loss []."""
        bounds = apply(self.critics, params, rows)
        return bounds, -bounds.sum()  # each raises its bound, also the two that the model lowers

    def init(self, key: jax.Array, forward: Forward) -> Params:
        return self.critics.init(key, self.rows(forward))

    @jax.named_scope("information")
    def losses(self, forward: Forward) -> Losses:
        """Equation 5. With both lambdas at 0 there is no term, and the four are only logged."""
        config, rows, terms = self.config, self.rows(forward), {}
        if any(config.lambdas):
            estimates, _ = self.estimate(forward.auxiliary_params, rows)
            ramp = jnp.minimum(forward.updates / config.ramp, 1.0) if config.ramp else 1.0
            terms["mi"] = Term(-mi_gain(estimates, config.lambdas), ramp)
        return Losses(terms, auxiliary_inputs=rows)

    def auxiliary_loss(self, params: Params, inputs: Any) -> tuple[jax.Array, Metrics]:
        estimates, loss = self.estimate(params, inputs)
        return loss, {f"mi/{i + 1}_{name}": estimates[i] for i, name in enumerate(MI_NAMES)}


class ConditionalInformation(Information):
    """Each is conditioned on what was known a step before, and estimated by equation 6b."""

    @property
    def critics(self) -> nn.Module:
        return Predictors(self.config.hidden)

    def rows(self, forward: Forward) -> Any:
        graph = self.rssm.graph
        controllable = [index for index, block in enumerate(graph) if block.controllable]
        embedding = self.rssm.read_by(controllable, forward.embedding)
        return questions(graph, forward.latent, embedding, forward.batch)

    def estimate(self, params: Params, rows: Any) -> tuple[jax.Array, jax.Array]:
        """Each critic lowers both of its errors: with the evidence, and without."""
        return apply(self.critics, params, rows)


ESTIMATORS = {"joint": Information, "conditional": ConditionalInformation}
