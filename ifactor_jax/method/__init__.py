"""IFactor, in the order of the paper. docs/method.md has the equations that the docstrings cite.

1. observe.py       scales the observations, and makes the networks that encode and decode them
2. separate.py      decides what each block of the state sees and rebuilds
3. infer.py         the world model, which infers those blocks from a sequence
4. losses.py        its loss: reconstruction, reward, continuation and the KL
5. information.py   the mutual-information terms, and the critics that estimate them
6. imagine.py       follows the policy inside the model
7. actor_critic.py  the actor, the value and their losses, with the bonus of novelty.py
8. update.py        one update, which calls the seven steps above: start here

parts.py has the records that the steps hand on, and agent.py makes an `Agent` of the whole.
Import from here all that an agent, a regulariser or a separator of your own needs.
"""

from ..agents import Agent, Compute
from ..nets.layered_images import Layers
from ..records import Batch, EnvSpec, Transition
from .agent import WorldModelAgent, agent_with_model, make_ifactor
from .infer import WorldModel
from .losses import Objective
from .parts import Auxiliary, Forward, Losses, ModelSpec, Regulariser, Term
from .separate import (
    Evidence,
    LayeredImage,
    Sensor,
    Separator,
    SortedVector,
    WholeImage,
    WholeVector,
)

# Each step's operations are in a `jax.named_scope` of its name. Where they nest, the inner counts.
STEPS = (
    "observe",
    "separate",
    "infer",
    "losses",
    "information",
    "imagine",
    "actor_critic",
    "update",
)
