import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import expit

from ifactor_jax.nets import Block, BlockRSSM, Latent

T, B = 4, 2
RSSM = BlockRSSM((5, 4, 3, 2), (3, 2, 2, 1), 2, 6, activation=nn.elu, norm=False)
PARENTS = [(0, 1), (0, 1), (0, 1, 2, 3), (0, 1, 2, 3)]


def randomised(tree, seed):
    generator = np.random.default_rng(seed)
    return jax.tree.map(lambda x: 0.5 * generator.normal(size=x.shape).astype(np.float32), tree)


@pytest.fixture(scope="module")
def inputs():
    key = jax.random.key(0)
    shapes = (RSSM.initial(B), np.zeros((T, B, 6)), np.zeros((T, B, 2)), RSSM.noise(key, (T, B)))
    start, embedding, action, noise = randomised(shapes, 0)
    is_first = np.zeros((T, B), bool)
    return dict(start=start, embedding=embedding, action=action, is_first=is_first, noise=noise)


@pytest.fixture(scope="module")
def variables(inputs):
    return randomised(jax.eval_shape(lambda: RSSM.init(jax.random.key(0), **inputs)), 1)


@jax.jit
def observe(variables, inputs):
    """For each block: its h, z, and the moments of posterior and prior, joined as [T, B, ...]."""
    latent, posteriors = RSSM.apply(variables, **inputs)
    priors = RSSM.apply(variables, latent, method="prior")
    return [
        jnp.concatenate([h, z, q.loc, q.scale, p.loc, p.scale], -1)
        for h, z, q, p in zip(*latent, posteriors, priors, strict=True)
    ]


def reference(variables, inputs):
    """The equations of the method, one step and one block at a time."""
    params = variables["params"]

    def dense(name, *x):
        return np.concatenate(x, -1) @ params[f"{name}_kernel"] + params[f"{name}_bias"]

    def elu(x):
        return np.where(x > 0, x, np.expm1(x))

    def gaussian(name, i, *x):
        mean, raw = np.split(
            dense(f"{name}_output_{i}", elu(dense(f"{name}_hidden_{i}", *x))), 2, -1
        )
        return mean, np.logaddexp(raw, 0) + 0.1

    h, z = inputs["start"]
    steps = []
    for t in range(T):
        blocks = []
        for i, parents in enumerate(PARENTS):
            read = [z[p] for p in parents] + [h[p] for p in parents if p != i]
            x = elu(dense(f"input_{i}", *read, *([inputs["action"][t]] if i in (0, 2) else [])))
            xr, xu, xn = np.split(dense(f"gru_input_{i}", x), 3, -1)
            hr, hu, hn = np.split(dense(f"gru_state_{i}", h[i]), 3, -1)
            keep = expit(xu + hu)
            new = keep * h[i] + (1 - keep) * np.tanh(xn + expit(xr + hr) * hn)
            mean, std = gaussian("posterior", i, new, inputs["embedding"][t])
            sample = mean + std * inputs["noise"][i][t]
            blocks.append((new, sample, mean, std, *gaussian("prior", i, new)))
        h, z = [block[0] for block in blocks], [block[1] for block in blocks]
        steps.append([np.concatenate(block, -1) for block in blocks])
    return [np.stack(block) for block in zip(*steps, strict=True)]


def test_it_equals_a_plain_loop(variables, inputs):
    chex.assert_trees_all_close(observe(variables, inputs), reference(variables, inputs), atol=1e-4)


@pytest.fixture(scope="module")
def jacobians(variables, inputs):
    """For each block, by the name of the input."""
    varied = {name: inputs[name] for name in ("action", "noise", "start")}
    return jax.device_get(jax.jit(jax.jacfwd(lambda x: observe(variables, inputs | x)))(varied))


def test_an_action_reaches_blocks_2_and_4_only_a_step_later(jacobians):
    for block, rows in enumerate(x["action"] for x in jacobians):
        effect = np.abs(rows).sum((1, 2, 4, 5))  # [step of the state, step of the action]
        assert (np.diag(effect) > 0).tolist() == [block in (0, 2)] * T
        assert np.diag(effect, -1).all()
        assert not np.triu(effect, 1).any()


def test_blocks_3_and_4_never_reach_1_and_2_and_none_reads_another_at_once(jacobians):
    by_noise, by_start = ([x[name] for x in jacobians] for name in ("noise", "start"))
    for block in range(4):
        for source in range(4):
            is_parent = source in PARENTS[block]
            effect = np.abs(by_noise[block][source]).sum((1, 2, 4, 5))
            assert np.tril(effect, -1).any() == is_parent
            assert np.diag(effect).any() == (source == block)
            assert by_start[block].h[source].any() == by_start[block].z[source].any() == is_parent


def test_a_reset_forgets_the_earlier_episode_and_the_action(variables, inputs):
    inputs = inputs | {"is_first": np.broadcast_to((np.arange(T) == 2)[:, None], (T, B))}
    changed = inputs | {
        "embedding": inputs["embedding"] + (np.arange(T) < 2)[:, None, None],
        "action": inputs["action"] + (np.arange(T) <= 2)[:, None, None],
    }
    results = (jax.device_get(observe(variables, x)) for x in (inputs, changed))
    for one, other in zip(*results, strict=True):
        np.testing.assert_array_equal(one[2:], other[2:])
        assert not np.allclose(one[1], other[1])


def test_the_rewarding_blocks_step_alone(variables, inputs):
    two = inputs | {"start": inputs["start"].first(2)}
    chex.assert_trees_all_close(observe(variables, two), observe(variables, inputs)[:2], atol=1e-6)


def test_imagining_samples_the_prior(variables, inputs):
    noise = tuple(block[0] for block in inputs["noise"])
    start = inputs["start"].first(2)
    apply = jax.jit(RSSM.apply, static_argnames="method")
    imagined = apply(variables, start, inputs["action"][0], noise, method="imagine")
    blocks = jax.device_get(observe(variables, inputs))
    for h, z, draw, block in zip(*imagined, noise, blocks, strict=False):
        mean, std = np.split(block[0, :, -2 * z.shape[-1] :], 2, -1)
        np.testing.assert_allclose(h, block[0, :, : h.shape[-1]], atol=1e-6)
        np.testing.assert_allclose(z, mean + std * draw, atol=1e-5)


def test_one_block_is_dreamers_rssm():
    rssm = BlockRSSM((200,), (30,), 6, 1024, graph=(Block((0,), True, True),))
    shapes = jax.eval_shape(lambda: rssm.init(jax.random.key(0), rssm.initial(1), method="prior"))
    assert shapes["params"]["input_0_kernel"].shape == (30 + 6, 200)
    assert shapes["params"]["posterior_hidden_0_kernel"].shape == (200 + 1024, 200)


def test_a_rewarding_block_may_not_read_a_distractor():
    graph = (Block((0, 1), True, True), Block((1,), False, False))
    with pytest.raises(ValueError, match="leads to reward"):
        BlockRSSM((2, 2), (1, 1), 1, 1, graph).init(
            jax.random.key(0), Latent((), ()), method="prior"
        )
