"""Three small IFactor agents whose update PyTorch has computed too. Tests share their programs.

tests/data/release_0_1/pytorch has each one's state after 30 updates on `reference_batch`, and the
losses and clipped gradients of `benchmarks/baselines/torch_ifactor.py` for the next update.
"""

import functools
import re
from pathlib import Path

import jax
import numpy as np
from toys import random_batch

from ifactor_jax.agents import make_agent, state_shapes, update
from ifactor_jax.config import preset
from ifactor_jax.config.presets import SECTIONS
from ifactor_jax.records import image_spec
from ifactor_jax.storage.orbax_items import by_path

ACTIONS = 3
SPEC = image_spec(64, ACTIONS)
_ALL = {
    "model.separator": (),
    "model.graph": "paper",
    "mi.estimator": "joint",
    "model.h_sizes": (9, 8, 7, 6),
    "model.z_sizes": (5, 4, 3, 2),
    "model.betas": (1, 2, 3, 4),
    "mi.lambdas": (3, 5),
    "mi.hidden": (8, 8),
    "net.output_gain": 1.0,
    "policy.novelty": 0.0,
    "train.batch": 3,
    "train.length": 6,
}
_CONV = {"model.images": "conv", "model.channels": (3, 4, 5, 6)}
CONFIGS = {
    name: preset("debug", settings)
    for name, settings in {
        "paper": SECTIONS["preset=paper"] | _ALL | _CONV | {"model.free_nats": 0.2},
        "large": _ALL | _CONV,
        "small": _ALL | {"policy.starts": 10, "model.free_nats": 3.0, "policy.entropy": 0.1},
    }.items()
}
AGENTS = {name: make_agent(config, SPEC) for name, config in CONFIGS.items()}
UPDATES = {name: jax.jit(functools.partial(update, agent)) for name, agent in AGENTS.items()}


@functools.cache
def random_params(objective):
    """Values for the model's parameters and the auxiliary's, without compiling their `init`."""
    generator, shapes = np.random.default_rng(0), jax.eval_shape(objective.init, jax.random.key(0))
    return jax.tree.map(lambda x: generator.normal(0, 0.3, x.shape).astype(x.dtype), shapes)


def reference_batch(seed=0):
    batch = random_batch(SPEC, length=6, size=3, seed=seed)
    batch.steps.is_last[2, 1] = batch.steps.is_first[3, 1] = True
    batch.returns_known[-2:, 0] = False
    return batch


def stored(name):
    return np.load(Path(__file__).parent / f"data/release_0_1/pytorch/{name}.npz")


def trained_state(name):
    """The stored weights, with new optimisers."""
    arrays, shapes = stored(name), state_shapes(AGENTS[name])
    leaves = [
        np.zeros(x.shape, x.dtype)
        if "opt_state" in path
        else arrays["state/" + re.sub(r"average/(\w+)", r"\1/params", path.removeprefix("agent/"))]
        for path, x in by_path(shapes).items()
    ]
    return jax.tree.unflatten(jax.tree.structure(shapes), leaves)
