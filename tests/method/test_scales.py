import jax
import numpy as np
import pytest

from ifactor_jax.method import observe
from ifactor_jax.records import ArraySpec, Batch, EnvSpec

SPEC = EnvSpec({"image": ArraySpec((8, 8, 6), "uint8"), "vector": ArraySpec((3,), "float32")}, 1)


def steps_of(seed, unit=1.0):
    generator, steps = np.random.default_rng(seed), SPEC.zeros(4, 5)
    steps.observation["vector"][...] = unit * generator.normal([seed, 0, 0.7], [1, 3, 0], (4, 5, 3))
    steps.reward[...] = unit * generator.normal(2, 1, (4, 5))
    return steps


@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e9])
def test_tracked_batches_come_out_standardised_in_any_unit(unit):
    batches, tracked = [steps_of(seed, unit) for seed in range(3)], observe.initial_scales(SPEC)
    for count, steps in enumerate(batches, 1):
        tracked = jax.jit(observe.update_scales)(tracked, steps, 1 / count)
    params = {"scales": tracked}
    whole = jax.tree.map(lambda *xs: np.concatenate(xs), *batches)
    vectors = observe.standard_observation(params, whole.observation)["vector"]
    np.testing.assert_allclose(vectors.mean((0, 1)), 0, atol=1e-5)
    np.testing.assert_allclose(vectors.std((0, 1)), [1, 1, 0], atol=1e-5)
    batch = observe.standard_batch(params, Batch(whole, 2 * whole.reward, None))
    assert np.square(batch.steps.reward).mean() == pytest.approx(1, 1e-5)
    np.testing.assert_allclose(batch.returns, 2 * batch.steps.reward, 1e-6)
