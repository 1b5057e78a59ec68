"""IFactor's four terms as conditional mutual informations, estimated by prediction.

    I1 = I(R_t ; z_t of rewarding blocks | a_{t-1}, a_t, rewarding state at t-1)
    I2 = I(R_t ; z_t of the other blocks | the same)
    I3 = I(a_{t-1} ; the embedding that the controllable blocks read | whole state at t-1)
    I4 = I(a_{t-1} ; z_t of the other blocks                         | the same)

I3 reads the embedding, since a controllable block's posterior could copy the action from its h.
"""

from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp

from ..nets import MLP, Block, Latent
from ..records import Batch
from .mi_terms import MI_NAMES, Question, mi_questions

_FLOOR = 0.01  # added to each mean squared error, so that no estimate grows without limit


def questions(
    graph: Sequence[Block], latent: Latent, embedding: jax.Array, batch: Batch
) -> tuple[Question, ...]:
    """The rows of I1 .. I4. `embedding` [T, B, E] is what the controllable blocks read."""
    i1, i2, i3, i4 = mi_questions(graph, latent, batch)
    return i1, i2, i3._replace(evidence=embedding[1:].reshape(len(i3.target), -1)), i4


class Predictor(nn.Module):
    """A `Question` -> mean squared errors [2, X]: without its evidence, and with it.

    One network makes both predictions, so that their errors differ by the evidence alone.
    """

    hidden: Sequence[int]

    @nn.compact
    def __call__(self, question: Question) -> jax.Array:
        context = nn.Dense(self.hidden[0], name="context")(question.context)
        evidence = nn.Dense(self.hidden[0], name="evidence")(question.evidence)
        hidden = nn.silu(jnp.stack([context, context + evidence]))
        head = MLP(self.hidden[1:], question.target.shape[-1], norm=False, name="head")
        squares = jnp.square(head(hidden) - question.target) * question.valid[:, None]
        return squares.sum(1) / jnp.maximum(question.valid.sum(), 1)


class Predictors(nn.Module):
    """The questions of I1 .. I4 -> their estimates [4] in nats, and the predictors' loss []."""

    hidden: Sequence[int]

    @nn.compact
    def __call__(self, asked: Sequence[Question]) -> tuple[jax.Array, jax.Array]:
        named = zip(MI_NAMES, asked, strict=True)
        errors = [Predictor(self.hidden, name=name)(question) for name, question in named]
        return jnp.stack(list(map(information, errors))), jnp.concatenate(errors, -1).sum() / 2


def information(errors: jax.Array) -> jax.Array:
    """A `Predictor`'s errors [2, X] -> nats []: equation 6b of docs/method.md.

    It is exact for Gaussian targets whose coordinates are independent given what is known.
    """
    without, with_evidence = jnp.log(errors + _FLOOR)
    return jnp.sum(without - with_evidence) / 2
