import chex
import jax
import numpy as np
from toys import SPEC

from ifactor_jax.data import replay_buffer as rings

sample = jax.jit(lambda ring: rings.Sampler(500, 4, 0.5).draw(ring, 0, 0))


def filled(capacity, count):
    """Two streams; step n of stream s pays 100 s + n, and shows n."""
    ring = rings.empty(SPEC, 2, capacity)
    for n in range(count):
        step = SPEC.zeros(2, 1)
        step.reward[:, 0], step.observation["image"][:] = [n, 100 + n], n
        ring = jax.jit(rings.append)(ring, step)
    return ring


def test_windows_are_uniform_consecutive_and_never_cross_the_seam():
    batch = sample(filled(capacity=10, count=27))
    reward = np.asarray(batch.steps.reward)
    assert (np.diff(reward, axis=0) == 1).all()
    starts, counts = np.unique(reward[0], return_counts=True)
    assert starts.tolist() == [*range(17, 24), *range(117, 124)]
    assert counts.min() > 500 / 14 / 2
    np.testing.assert_array_equal(batch.steps.observation["image"][..., 0, 0, 0], reward % 100)


def test_with_recency_a_window_is_the_later_of_two_uniform_draws():
    batch = rings.Sampler(20_000, 7, 0.5, recency=1).draw(filled(10, 27), 0, 0)
    starts, counts = np.unique(batch.steps.reward[0], return_counts=True)
    assert starts.tolist() == [*range(17, 21), *range(117, 121)]
    np.testing.assert_allclose(counts / 20_000, np.tile([1, 3, 5, 7], 2) / 32, atol=0.01)


def test_returns_do_not_read_past_the_newest_step():
    batch = sample(filled(capacity=10, count=27))
    reward = np.asarray(batch.steps.reward)
    np.testing.assert_array_equal(batch.returns[reward == 25], 25 + 26 / 2)
    np.testing.assert_array_equal(batch.returns_known, reward % 100 <= 21)


def test_a_return_ends_where_an_episode_was_lost():
    ring = filled(capacity=10, count=9)
    batch = sample(ring._replace(steps=ring.steps._replace(is_first=ring.steps.reward == 4)))
    assert set(np.asarray(batch.returns[batch.steps.reward == 2])) == {2 + 3 / 2}


def test_a_batch_does_not_depend_on_spare_capacity():
    chex.assert_trees_all_equal(sample(filled(10, 9)), sample(filled(50, 9)))


def test_the_stated_size_is_the_real_one():
    prepared = jax.ShapeDtypeStruct((1, 1, 3, 5), np.uint16)
    ring = rings.empty(SPEC, 2, 10, prepared=prepared)
    arrays = jax.tree.leaves((ring.steps, ring.prepared))
    assert rings.size_in_bytes(SPEC, 2, 10, prepared) == sum(x.nbytes for x in arrays)
