import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from reference import random_params
from toys import SPEC, random_batch

from ifactor_jax.agents import make_agent
from ifactor_jax.config import preset
from ifactor_jax.errors import InputError
from ifactor_jax.nets.layered_images import MaskedDecoder
from ifactor_jax.nets.patch_images import PatchDecoder
from ifactor_jax.records import image_spec

KEY = jax.random.key(0)
BATCH = random_batch(length=3, size=2)
TINY = {"env.image_size": 8, "model.free_nats": 0.0, "model.embedding": 4}
TIA_TERMS = (
    "loss/reward",
    "kl/block_1",
    "loss/adversary",
    "loss/solo_image",
    "kl/block_2",
    "loss/image",
)


@functools.cache
def built(agent, factorization="xy"):
    """The objective, and random values for its parameters and its auxiliary's."""
    config = preset("debug", TINY | {"agent": agent, "model.factorization": factorization})
    objective = make_agent(config, SPEC).objective
    return objective, *random_params(objective)


def reads(function, *inputs):
    """For each output of `function` and each array of `inputs`: whether the Jacobian is not 0."""
    jacobian = jax.jit(jax.jacrev(lambda x: jnp.stack([y.sum() for y in function(*x)])))(inputs)
    return np.transpose([x.reshape(len(x), -1).any(1) for x in jax.tree.leaves(jacobian)]).tolist()


def ones(world):
    return jax.tree.map(lambda x: x + 1, world.rssm.initial(1))


@pytest.mark.parametrize(
    ("kind", "prior", "posterior"),
    [
        # A row for each block. The columns are each h, each z, and the action.
        (("tia",), ["10101", "01011"], ["10101", "01011"]),
        (("denoised_mdp",), ["10101", "01010"], ["11111"] * 2),
        (("denoised_mdp", "xyz"), ["1001001", "0100100", "1111111"], ["1111111"] * 3),
    ],
)
def test_each_block_reads_exactly_its_parents(kind, prior, posterior):
    objective, params, _ = built(*kind)
    world, step = objective.world, jax.tree.map(lambda x: x[:1, :1], BATCH.steps)

    def next_z(latent, action):
        seen = world.observe(params, latent, step._replace(action=action[None]), KEY)
        return *world.imagine_step(params, latent, action, world.rssm.noise(KEY, (1,))).z, *seen.z

    expected = [[digit == "1" for digit in row] for row in prior + posterior]
    assert reads(next_z, ones(world), jnp.ones((1, 1))) == expected


def test_denoised_mdp_pays_the_policy_for_x_and_explains_the_reward_by_x_and_y():
    objective, params, _ = built("denoised_mdp", "xyz")
    world = objective.world

    def rewards(latent):
        paid, _ = world.heads.predict(params, world.policy_features(latent))
        return paid, world.heads.observed_reward(params, latent)

    assert reads(rewards, ones(world)) == [[1, 0, 0] * 2, [1, 1, 0] * 2]


@pytest.fixture(scope="module")
def tia():
    """Its loss, its metrics, and for some of those which parameters they reach."""
    objective, params, side = built("tia")

    def terms(params):
        total, (_, losses) = objective.loss(params, side, BATCH, KEY, 0)
        return jnp.stack([losses.metrics[name] for name in TIA_TERMS]), (total, losses.metrics)

    jacobian, outputs = jax.device_get(jax.jit(jax.jacrev(terms, has_aux=True))(params))
    return *outputs, jax.tree.map(lambda x: x.reshape(len(x), -1).any(1), jacobian)


def test_each_of_tias_losses_trains_only_its_own_model(tia):
    total, logged, reached = tia
    front, back = (reached["encoder"]["params"][x]["output"]["bias"] for x in ("front", "back"))
    assert (front.tolist(), back.tolist()) == ([1, 1, 0, 0, 0, 1], [0, 0, 1, 1, 1, 1])
    weights = {"image": 1, "solo_image": 1.5, "reward": 30, "adversary": -300}
    expected = sum(weight * logged[f"loss/{name}"] for name, weight in weights.items())
    assert total == pytest.approx(expected + logged["kl/block_1"] + 2 * logged["kl/block_2"], 1e-4)


def test_tia_clips_each_model_apart(tia):
    objective, params, _ = built("tia")
    # What the distractor model's own losses reach has a huge gradient, and all else a tiny one.
    reached = jax.tree.map(lambda x: x[3:5].any(), tia[2])
    reached["decoder"]["params"]["back"] = jax.tree.map(
        lambda _: True, params["decoder"]["params"]["back"]
    )
    grads = jax.tree.map(lambda x, big: np.full_like(x, 1e4 if big else 0.01), params, reached)
    clipped = jax.tree.leaves(jax.device_get(jax.jit(objective.optimizer._clipped)(grads, None)))
    sides = list(zip(jax.tree.leaves(reached), clipped, strict=True))
    assert all((x == np.float32(0.01)).all() for big, x in sides if not big)
    assert sum(np.square(x).sum() for big, x in sides if big) == pytest.approx(100**2, rel=1e-4)


def test_a_masked_decoders_error_is_that_of_the_image_that_it_draws():
    decoder = MaskedDecoder(*(PatchDecoder((8, 8, depth), (4,), (4,), 8) for depth in (4, 3)), 2)
    features, image = jax.random.normal(KEY, (3, 2, 5)), BATCH.steps.observation["image"]

    @jax.jit
    def both():
        params = jax.tree.map(lambda x: 3 * x, decoder.init(KEY, features))
        error = decoder.apply(params, features, image, method="squared_error")
        return error, decoder.apply(params, features)

    error, drawn = jax.device_get(both())
    assert error == pytest.approx(np.square(drawn - (image / 255 - 0.5)).sum() / 6, 1e-5)


def test_tias_published_networks_fit_96_pixels():
    spec = image_spec(96, 5)
    objective = make_agent(preset("paper", {"suite": "robodesk", "agent": "tia"}), spec).objective
    batch = random_batch(spec, 3, 2)
    total, _ = jax.eval_shape(lambda: objective.loss(*objective.init(KEY), batch, KEY, 0))
    assert total.shape == ()


def test_dreamer_is_as_large_as_ifactor_in_small():
    def size(agent):
        config = preset("small", {"agent": agent, "model.separator": "none"})
        params, _ = jax.eval_shape(make_agent(config, image_spec(64, 6)).objective.init, KEY)
        return sum(x.size for x in jax.tree.leaves(params))

    assert size("dreamer") == pytest.approx(size("ifactor"), rel=0.05)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"agent": "dreamer", "model.betas": "1,1,1,1"}, "list of 1 numbers for dreamer"),
        ({"agent": "tia", "model.decoder": "joint"}, "must be masked for tia"),
        ({"agent": "tia", "model.foreground": True}, "must be none for tia"),
        ({"model.decoder": "masked", "model.foreground": True}, "its own two decoders"),
        ({"model.factorization": "xyz"}, "is for denoised_mdp"),
    ],
)
def test_settings_that_do_not_fit_the_agent_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        preset("small", settings)
