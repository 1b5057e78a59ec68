import jax
import numpy as np
import pytest
from ifactor_jax.models import scales
from toys import tiny_config

from ifactor_jax.agents import make_agent
from ifactor_jax.records import ArraySpec, Batch, EnvSpec

SPEC = EnvSpec({"image": ArraySpec((8, 8, 6), "uint8"), "vector": ArraySpec((3,), "float32")}, 1)


def steps_of(seed, unit=1.0):
    generator, steps = np.random.default_rng(seed), SPEC.zeros(4, 5)
    steps.observation["vector"][...] = unit * generator.normal([seed, 0, 0.7], [1, 3, 0], (4, 5, 3))
    steps.reward[...] = unit * generator.normal(2, 1, (4, 5))
    return steps


@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e9])
def test_tracked_batches_come_out_standardised_in_any_unit(unit):
    batches, tracked = [steps_of(seed, unit) for seed in range(3)], scales.initial(SPEC)
    for count, steps in enumerate(batches, 1):
        tracked = scales.update(tracked, steps, 1 / count)
    whole = jax.tree.map(lambda *xs: np.concatenate(xs), *batches)
    vectors = scales.standard_observation(tracked, whole.observation)["vector"]
    np.testing.assert_allclose(vectors.mean((0, 1)), 0, atol=1e-5)
    np.testing.assert_allclose(vectors.std((0, 1)), [1, 1, 0], atol=1e-5)
    batch = scales.standard_batch(tracked, Batch(whole, 2 * whole.reward, None))
    assert np.square(batch.steps.reward).mean() == pytest.approx(1, 1e-5)
    np.testing.assert_allclose(batch.returns, 2 * batch.steps.reward, 1e-6)


@pytest.mark.parametrize("agent", ["ifactor", "dreamer", "denoised_mdp", "tia"])
def test_every_agent_has_a_loss_on_both_cameras_and_the_vector(agent):
    sizes = {"model.h_sizes": (4,) * {"ifactor": 4, "dreamer": 1}.get(agent, 2)}
    world = make_agent(tiny_config(agent=agent, **sizes, **{"model.standardise": True}), SPEC).world
    steps, key = steps_of(0), jax.random.key(0)

    def shapes():
        params, side = world.init(key)
        _, observed = world.loss(params, side, Batch(steps, steps.reward, steps.is_last), key, 0)
        return observed.metrics, world.predict(params, steps, 2, key)[1]

    metrics, predicted = jax.eval_shape(shapes)
    assert {"loss/image", "loss/vector"} <= set(metrics)
    assert predicted.shape == (4, 5, 8, 16, 3)
