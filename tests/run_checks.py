"""Reading and comparing the run folders of the tiny task."""

import json

import chex
import jax
import numpy as np
from toys import SPEC, tiny_config

from ifactor_jax.learner.agent import make_agent
from ifactor_jax.runtime import checkpoints, replay_files

AGENT = make_agent(tiny_config(), SPEC)
OFTEN = {"output.save_every": 100, "output.log_every": 20, "eval.every": 200, "steps": 400}
_CAPACITY = 162


def contents(folder):
    """The newest checkpoint's arrays and replay, and its counters apart from time and files."""
    state, latent, progress, *_ = checkpoints.load(folder, AGENT)
    chunks = replay_files.read_chunks(folder.replay, progress.chunks, SPEC, 2)
    steps = jax.tree.map(lambda *xs: np.concatenate(xs, 1)[:, -_CAPACITY:], *chunks)
    counters = vars(progress) | {"seconds": 0, "chunks": 0, "logged_bytes": 0}
    return (state, latent, steps), counters


def logged(folder, name):
    rows = map(json.loads, folder.metrics.read_text().splitlines())
    return [(row["env_steps"], row[name]) for row in rows if name in row]


def assert_same_run(folder, expected):
    """Up to rounding, which learning amplifies."""
    (state, _, steps), (expected_state, _, expected_steps) = (
        contents(one)[0] for one in (folder, expected)
    )
    assert state.updates == expected_state.updates
    np.testing.assert_allclose(steps.action, expected_steps.action, atol=5e-3)
    for name in ("world", "actor", "value"):
        ours, theirs = (getattr(one, name).params for one in (state, expected_state))
        chex.assert_trees_all_close(ours, theirs, atol=5e-3)
