"""An agent and a regulariser from outside the package. Run these in the project's folder:

PARTS="--agent=examples.outside_parts:make --model.regularisers=examples.outside_parts:Smooth"
./run python -m experiments.gym --task=Pendulum-v1 $PARTS --logdir=runs/mine
./run python -m experiments.evaluate $PARTS --logdir=runs/mine
./run python -m experiments.export $PARTS --logdir=runs/mine --out=policy.jax

Each command names them again, since code is never imported because a run folder names it. In
Python, `ifactor_jax.register("agent", "gentle", make)` lets the settings say "gentle".
"""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp

import ifactor_jax
from ifactor_jax import method

MAX_CHANGE = 0.25  # in one step; an agent's actions span [-1, 1], whatever their limits


@dataclasses.dataclass(frozen=True)
class Smooth(method.Regulariser):
    """Block 4 should change slowly. The class is its own factory."""

    world: method.WorldModel

    def losses(self, forward: method.Forward) -> method.Losses:
        change = jnp.square(jnp.diff(forward.latent.z[-1], axis=0)).mean()
        return method.Losses({"change": method.Term(change, weight=0.1)})  # logged as loss/change


class Gentle(method.WorldModelAgent):
    """IFactor for a motor that must not be jerked."""

    def act(
        self, params: Any, carry: Any, step: method.Transition, key: jax.Array, explore: bool
    ) -> tuple[Any, jax.Array]:
        carry, wanted = super().act(params, carry, step, key, explore)
        return carry, step.action + jnp.clip(wanted - step.action, -MAX_CHANGE, MAX_CHANGE)


def make(config: Any, spec: method.EnvSpec, compute: method.Compute) -> method.Agent:
    if spec.discrete:
        raise ifactor_jax.InputError("The gentle agent needs continuous actions.")
    return Gentle(**vars(method.make_ifactor(config, spec, compute)))
