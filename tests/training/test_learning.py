"""Real agents with `--seeds`. The other tests of this folder use the counting agent."""

import jax
import pytest
from reference import AGENTS, CONFIGS, SPEC
from toys import Dot, tiny_config

from ifactor_jax.agents import state_shapes
from ifactor_jax.data import replay_buffer
from ifactor_jax.devices.train_step import Sampler, make_train_step
from ifactor_jax.launch.online import train_seeds
from ifactor_jax.storage import RunFolder


@pytest.mark.slow
def test_two_seeds_at_once_each_learn_a_tiny_task_from_pixels(tmp_path, no_workers, no_report):
    # Standing still scores 3, a constant push at most 3.5, and perfect play about 14.3.
    settings = {"agent": "dreamer", "model.h_sizes": (32,), "steps": 3000, "eval.every": 3000}
    folders = {seed: RunFolder(tmp_path / str(seed)) for seed in (0, 7)}
    results = train_seeds(Dot, tiny_config(**settings), folders)
    for result in results.values():
        assert result["eval_return"] > 12.5
        assert len(set(result["eval_returns"])) == 12
        assert result["updates"] == 10 + (3000 - 100) // 20 * 10
    assert results[0]["eval_returns"] != results[7]["eval_returns"]


def test_ifactors_update_can_be_vmapped_over_seeds():
    state, buffer = (
        state_shapes(AGENTS["small"]),
        jax.eval_shape(lambda: replay_buffer.empty(SPEC, 2, 9)),
    )
    step = make_train_step(AGENTS["small"], Sampler.of(CONFIGS["small"]), 5)
    for after, metrics in step.eval_shape([state] * 3, [buffer] * 3):
        assert [x.shape for x in jax.tree.leaves(after)] == [
            x.shape for x in jax.tree.leaves(state)
        ]
        assert metrics["loss/mi"].shape == (5,)
