"""The `Agent` protocol, and what the loop does with one. method/ and baselines/ have the agents."""

from .acting import compiled_act, random_actions
from .base import Agent, Carry, Compute, make_agent
from .state import TrainState, counter_key, init_state, prepared_shapes, state_shapes, update
