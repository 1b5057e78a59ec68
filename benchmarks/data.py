"""The random data that every contender gets."""

from typing import Any

import numpy as np

from ifactor_jax.config import Config
from ifactor_jax.records import Batch, EnvSpec, Transition, image_spec

OBJECTS = 2  # as many as the gate finds in most tasks: a body, and its floor or its target
_SLOTS, _READINGS = 6, 32  # the gate's, whose module imports JAX


def cheetah_spec(config: Config) -> EnvSpec:
    return image_spec(config.env.image_size, action_size=6)


def random_steps(spec: EnvSpec, *leading: int) -> Transition:
    generator, steps = np.random.default_rng(0), spec.zeros(*leading)
    image = steps.observation["image"]
    image[...] = generator.integers(0, 256, image.shape, np.uint8)
    steps.action[...] = generator.uniform(-1, 1, steps.action.shape)
    steps.reward[...] = generator.uniform(0, 1, steps.reward.shape)
    return steps


def random_batch(config: Config, spec: EnvSpec) -> Batch:
    steps = random_steps(spec, config.train.length, config.train.batch)
    return Batch(steps, steps.reward.copy(), np.ones(steps.reward.shape, bool))


def random_split(config: Config) -> dict[str, Any]:
    """What the object gate prepares of such a batch: readings, and blurred scenes."""
    generator, leading = np.random.default_rng(0), (config.train.length, config.train.batch)
    readings = generator.standard_normal((*leading, _SLOTS, _READINGS), np.float32)
    readings[:, :, OBJECTS:] = 0
    side = config.env.image_size // 2
    return {"image": (readings, (generator.integers(0, 2**16, (*leading, side, side, 3), "u2"),))}
