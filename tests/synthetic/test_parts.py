import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.stats

from ifactor_jax.config import SyntheticConfig
from ifactor_jax.data.dataset import Dataset
from ifactor_jax.errors import InputError
from ifactor_jax.synthetic.generator import draw_process, generate
from ifactor_jax.synthetic.grouping import MAX_VIOLATION, regroup, violation
from ifactor_jax.synthetic.layers import InvertibleEncoder
from ifactor_jax.synthetic.model import Model
from ifactor_jax.synthetic.priors import MaskedPrior
from ifactor_jax.synthetic.scoring import leakage, match, r2_matrix, split_blocks
from ifactor_jax.synthetic.windows import make_windows

KEY, SIZES, AUTO = jax.random.key(0), (2, 2, 2, 2), (0, 0, 0, 0)
RECORDING = generate(0, 3000)
TRUE = np.hstack(list(RECORDING.factors.values())).reshape(-1, 3, 8)
ACTION = RECORDING.steps.action.reshape(-1, 3, 5)
PARENTS = [[1, 1, 0, 0], [1, 1, 0, 0], [1, 1, 1, 1], [1, 1, 1, 1]]


def drawn(module, *inputs, **method):
    """Its variables, with random parameters. Flax's own take a second to compile."""
    shapes = jax.eval_shape(lambda: module.init(KEY, *inputs, **method))
    generator = np.random.default_rng(0)

    def draw(x):
        return generator.normal(0, (1 + np.prod(x.shape[-2:-1])) ** -0.5, x.shape)

    return {"params": jax.tree.map(draw, shapes["params"]), "blocks": {"order": np.arange(8)}}


def test_the_generator_follows_the_parent_graph_and_its_formula():
    process = draw_process(np.random.default_rng(0))
    assert ((process.state_weights != 0) == np.kron(PARENTS, np.ones((2, 2))).T).all()
    assert ((process.action_weights != 0) == np.repeat([1, 0, 1, 0], 2)).all()
    assert (process.reward_weights != 0).tolist() == [True] * 4 + [False] * 4
    np.testing.assert_allclose(np.linalg.norm(process.state_weights, axis=1), 1)

    def leaky(x):
        return np.where(x > 0, x, x / 5)

    (w1, w2), (u1, u2), (s0, s1, s2) = *process[:2], TRUE.swapaxes(0, 1)
    drive = leaky(s1 @ w1 + ACTION[:, 2] @ u1) + leaky(s0 @ w2 + ACTION[:, 1] @ u2)
    noise = (np.where(s2 > 0, s2, 5 * s2) - drive) / (0.05 * (s0 + s1))
    assert (noise.mean(), noise.std()) == pytest.approx((0, 1), abs=0.03)
    np.testing.assert_allclose(np.cov(np.hstack([s0, s1]).T), np.eye(16), atol=0.1)


def test_the_encoders_log_determinant_is_that_of_its_jacobian():
    encoder, x = InvertibleEncoder(2), jnp.array([0.3, -1.0, 2.0])
    params = drawn(encoder, x)
    jacobian, log_det = jax.jit(jax.jacfwd(lambda x: encoder.apply(params, x), has_aux=True))(x)
    assert abs(log_det) > 0.1
    assert log_det == pytest.approx(np.linalg.slogdet(jacobian)[1], abs=1e-4)


@pytest.mark.parametrize(
    ("method", "past", "present", "acted"),
    [
        ("ifactor", PARENTS, np.zeros((4, 4)), [1, 0, 1, 0]),
        ("tdrl", np.ones((4, 4)), np.zeros((4, 4)), [0] * 4),
        ("history_free", np.zeros((4, 4)), np.zeros((4, 4)), [0] * 4),
        (
            "denoised_mdp",
            [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 1], [0, 0, 1, 1]],
            [[0] * 4, [0] * 4, [1, 1, 0, 0], [1, 1, 0, 0]],
            [1, 0, 1, 1],
        ),
    ],
)
def test_each_prior_reads_exactly_its_parents(method, past, present, acted):
    prior, z, action = MaskedPrior(method, (1, 1, 1, 1)), TRUE[:1, :, :4], ACTION[:1]
    params = drawn(prior, z, action, z[:, 2])

    def score(z, action):
        return jax.grad(lambda y: prior.apply(params, z, action, y)[0])(jnp.ones((1, 4)))[0]

    by_z, by_action = jax.jit(jax.jacrev(score, (0, 1)))(z, action)
    np.testing.assert_array_equal(by_z[:, 0].swapaxes(0, 1) != 0, [past, past, present])
    np.testing.assert_array_equal(by_action.any((1, 2, 3)), acted)


@pytest.mark.parametrize("method", ["beta_vae", "factor_vae", "slow_vae", "pcl", "denoised_mdp"])
def test_a_baselines_loss_reaches_every_parameter(method):
    model = Model(SyntheticConfig(method), SIZES)
    windows = jax.tree.map(lambda x: x[:16], make_windows(RECORDING, AUTO, "").train)

    gradient = jax.jit(jax.grad(model.apply, allow_int=True))
    grads = gradient(drawn(model, windows, KEY), windows, KEY)["params"]
    assert all(0 < np.abs(x).max() < np.inf for x in jax.tree.leaves(grads))


def test_the_full_covariance_posterior_has_the_density_that_it_reports():
    model = Model(SyntheticConfig(encoder="full_vae"), SIZES)
    frames = np.tile(RECORDING.observation[:1], (20_000, 1))
    variables = drawn(model, frames, method="encode")
    sample = jax.jit(functools.partial(model.apply, method="_sample_posterior"))
    z, log_q = jax.device_get(sample(variables, frames, KEY))
    assert np.abs(np.corrcoef(z.T) - np.eye(8)).max() > 0.2
    fitted = scipy.stats.multivariate_normal(z.mean(0), np.cov(z.T))
    assert np.abs(fitted.logpdf(z) - log_q).mean() < 0.1


def test_swapped_coordinates_are_noticed_and_regrouped_without_labels():
    assert violation(TRUE[:900], ACTION[:900], SIZES) < MAX_VIOLATION
    swapped = np.array([0, 2, 1, 3, 6, 7, 4, 5])
    assert (
        violation(TRUE, ACTION, SIZES)
        < MAX_VIOLATION
        < violation(TRUE[..., swapped], ACTION, SIZES)
    )
    assert (swapped[regroup(TRUE[..., swapped], ACTION, SIZES)] // 2).tolist() == sorted(
        swapped // 2
    )


def test_matching_undoes_a_shuffle_and_leakage_is_measured_over_the_floor():
    z, shuffle = TRUE[:, 2], np.array([5, 0, 7, 2, 1, 6, 3, 4])
    true = split_blocks(z, SIZES)
    assert (shuffle[match(z[:, shuffle] ** 3, true, SIZES)] // 2).tolist() == sorted(shuffle // 2)
    floor = r2_matrix(true, true)
    assert leakage([r2_matrix([-2 * x for x in true], true)], floor) == pytest.approx(0, abs=1e-6)
    leaky = r2_matrix([np.hstack(true[:2]), *true[1:]], true)
    assert leaky[0, 1] > 0.9 > 0.3 > leaky[1, 0]
    assert leakage([leaky], floor) == leaky[0, 1] - floor[0, 1]


def test_windows_stay_in_their_episodes_and_the_splits_share_none():
    long = generate(0, 500, length=6)
    numbered = long.steps._replace(reward=np.arange(3000, dtype=np.float32) / 3000)
    data = make_windows(Dataset(numbered), AUTO, "")
    parts = (data.train, data.validation, data.test)
    episodes = [np.rint(3000 * part.reward) // 6 for part in parts]
    assert all((x == x[:, :1]).all() for x in episodes)
    assert [(x.min(), x.max()) for x in episodes] == [(0, 449), (450, 469), (470, 499)]
    assert data.train.from_start.tolist() == [True, False, False, False] * 450


def test_redundant_observations_are_reduced_to_their_rank():
    def windows(columns):
        vector = RECORDING.observation[:, columns]
        return make_windows(
            Dataset(RECORDING.steps._replace(observation={"vector": vector})), AUTO, "x"
        )

    data = windows([0, 1, 2, 3, 4, 4, 0])
    assert data.block_sizes == (2, 1, 1, 1)
    np.testing.assert_allclose(np.cov(data.observation[:8100].T), np.eye(5), atol=1e-3)
    with pytest.raises(InputError, match="vary in 3 directions"):
        windows([0, 1, 2, 2])
