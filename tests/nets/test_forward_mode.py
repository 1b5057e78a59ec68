"""`jacfwd` and `hessian` work on all that users call, and agree with reverse mode."""

import distrax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from release.stored_runs import recorded

import ifactor_jax
from ifactor_jax import groups, nets, objectives
from ifactor_jax.nets.base import elu

KEY = jax.random.key(0)
GRAPH = (nets.Block((0,), True, True),)
RSSM = nets.BlockRSSM((3,), (2,), 1, 2, GRAPH, activation=elu)


def random(*shape):
    return np.random.default_rng(shape).normal(0, 0.5, shape).astype(np.float32)


def like(tree):
    return jax.tree.map(lambda x: random(*x.shape), tree)


def along_a_line(function, inputs):
    """A number -> a number that depends on all of the function's outputs."""

    @jax.jit
    def total(t):
        moved = jax.tree.map(lambda x: x + t * np.cos(7 * x), inputs)
        return sum(jnp.sin(y).sum() for y in jax.tree.leaves(function(moved)))

    return total


def assert_modes_agree(function, inputs):
    """The second derivative is checked by differences of the first."""
    total = along_a_line(function, inputs)

    @jax.jit
    def derivatives(t):  # a `hessian` is this `jvp`, which also gives reverse mode's first one
        return jax.jacfwd(total)(t), *jax.jvp(jax.grad(total), (t,), (1.0,))

    (forward, reverse, second), before, after = np.array([*map(derivatives, (0.0, -1e-4, 1e-4))])
    assert forward != 0
    assert forward == pytest.approx(reverse, rel=1e-3)
    assert second == pytest.approx((after[0] - before[0]) / 2e-4, rel=0.02)


def filter_and_imagine(rssm):
    start, noise = rssm.initial(1), (random(2, 1, 2),)
    latent, posteriors = rssm(start, random(2, 1, 2), random(2, 1, 1), np.eye(2, 1) > 0, noise)
    imagined = rssm.imagine(latent, random(2, 1, 1), noise)
    return imagined, list(map(objectives.gaussian_kl, posteriors, rssm.prior(latent)))


def decoding(*shape):
    features = random(2, 3)
    return lambda net: (net(features), net.squared_error(features, random(2, *shape)) / 100)


def mi_terms(terms):
    latent = nets.Latent(*[(random(3, 2, 2),)] * 2)
    return terms(latent, random(3, 2, 1), random(3, 2), np.zeros((3, 2), bool), KEY)


MODULES = [
    (RSSM, filter_and_imagine),
    (nets.PatchEncoder((2,), (2,), 3), lambda net: net(random(2, 4, 4, 3))),
    (nets.PatchDecoder((4, 4, 3), (2,), (2,), 3), decoding(4, 4, 3)),
    (nets.ConvEncoder((3, 3), (2, 2), (2, 2), 3), lambda net: net(random(2, 4, 4, 3))),
    (nets.ConvDecoder((3, 3), (2, 2), (2, 2), 3), decoding(4, 4, 3)),
    (nets.VectorEncoder(3), lambda net: net(random(2, 4))),
    (nets.VectorDecoder(4, 3), decoding(4)),
    (nets.Actor((3,), 2), lambda net: net(random(2, 4))),
    (nets.ScalarHead((3,)), lambda net: net(random(2, 4))),
    (nets.MLP((3,), 2), lambda net: net(random(2, 4))),
    (objectives.MIEstimator((3,)), lambda net: net(random(4, 1), random(4, 2), KEY)),
    (objectives.MITerms((3,), GRAPH), mi_terms),
    (groups.FreeMatrices(2, 2), lambda net: net()),
    (groups.MaskedMatrices((0, 1), 3), lambda net: net()),
    (groups.ActionVAE(groups.FreeMatrices(2, 2), 3), lambda net: net.encode(random(2, 3) / 9) / 9),
]
FUNCTIONS = {
    "gaussian_kl": lambda x: objectives.gaussian_kl(*map(distrax.Normal, x[:2], jnp.exp(x[2:]))),
    "kl_loss": lambda x: objectives.kl_loss(jnp.exp(x), (1, 2, 3, 4), 2, 1.0),
    "lambda_returns": lambda x: objectives.lambda_returns(*x[:3], 0.9),
    "mi_gain": lambda x: objectives.mi_gain(jnp.exp(x[:, 0]), (1, 2)),
}


def test_every_public_module_and_function_has_a_case():
    covered = {type(module).__name__ for module, _ in MODULES} | set(FUNCTIONS)
    others = {"Block", "IFACTOR_GRAPH", "Latent", "mutual_information"}  # the last fits on the host
    assert {*nets.__all__, *objectives.__all__} - covered == others


@pytest.mark.parametrize(("module", "use"), MODULES, ids=[type(x).__name__ for x, _ in MODULES])
def test_a_module(module, use):
    params = like(jax.eval_shape(lambda: module.init(KEY, method=use)))
    assert_modes_agree(lambda params: module.apply(params, method=use), params)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function(name):
    assert_modes_agree(FUNCTIONS[name], random(4, 3))


def test_a_stored_policy():
    policy = ifactor_jax.load_policy(recorded("0_2") / "pixel_gate")
    image = np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8)

    def act(state):
        state, action = policy.act(state, image)
        return policy.features(state), action

    assert_modes_agree(act, like(policy.initial()))


@pytest.mark.long
def test_a_stored_world_model():
    model = ifactor_jax.load_world_model(recorded("0_2") / "offline")

    def predict(inputs):
        state = model.observe(100 + 10 * inputs[:2], inputs[2:4])
        future = model.imagine(state, inputs[4:])
        return (future.observation - 100) / 10, future.reward

    total = along_a_line(predict, random(6, 2))
    forward, reverse = np.array(jax.jit(lambda t: (jax.jacfwd(total)(t), jax.grad(total)(t)))(0.0))
    assert forward != 0
    assert forward == pytest.approx(reverse, rel=1e-3)
