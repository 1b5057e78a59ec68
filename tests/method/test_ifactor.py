import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from reference import random_params
from toys import SPEC, random_batch, tiny_config

import ifactor_jax
from ifactor_jax.agents import make_agent
from ifactor_jax.config import override
from ifactor_jax.errors import InputError
from ifactor_jax.method import Losses, Regulariser, Term, WorldModel


@dataclasses.dataclass(frozen=True)
class Pull(Regulariser):
    """Draws its own parameter to the mean reward, and keeps that as a statistic."""

    world: WorldModel

    def init(self, key, forward):
        return {"guess": jnp.zeros(()), "statistics": {"mean_reward": jnp.zeros(())}}

    def losses(self, forward):
        mean = forward.batch.steps.reward.mean()
        term = Term(jnp.square(forward.params["guess"] - mean), 7.0)
        return Losses({"pull": term}, statistics={"mean_reward": mean})


ifactor_jax.register("regulariser", "pull", Pull)
KEY = jax.random.key(0)
OWN = {"separator": (), "regularisers": ("pull",), "free_nats": 0.0, "betas": (1, 2, 3, 4)}
CONFIG = tiny_config(
    **{f"model.{name}": x for name, x in OWN.items()}, **{"mi.lambdas": (0.1, 0.1)}
)
OBJECTIVE = make_agent(CONFIG, dataclasses.replace(SPEC, can_terminate=True)).objective
WORLD = OBJECTIVE.world


@pytest.fixture(scope="module")
def weights():
    return random_params(OBJECTIVE)


def test_in_forward_mode_the_heads_and_the_policy_never_see_blocks_3_and_4(weights):
    params, steps = weights[0], random_batch(size=1).steps

    def outputs(start):
        features = WORLD.policy_features(WORLD.observe(params, start, steps, KEY))
        return jnp.stack([*WORLD.heads.predict(params, features), features.sum(-1)])

    for part in jax.device_get(jax.jit(jax.jacfwd(outputs))(WORLD.rssm.initial(1))):
        assert all(block.any((2, 3, 4)).all() for block in part[:2])  # at every lag
        assert not any(block.any() for block in part[2:])


def test_the_loss_is_the_weighted_sum_of_its_terms(weights):
    batch, (params, critics) = random_batch(), weights
    batch.steps.is_terminal[3] = True
    params = params | {"decoder": jax.tree.map(np.zeros_like, params["decoder"])}

    @jax.jit
    def loss():
        total, (latent, losses) = OBJECTIVE.loss(params, critics, batch, KEY, CONFIG.mi.ramp / 4)
        estimates, _ = OBJECTIVE.auxiliary.estimate(critics, losses.auxiliary_inputs)
        return total, losses, estimates, WORLD.heads.predict(params, latent.first(2).features())

    total, losses, estimates, (reward, continues) = jax.device_get(loss())
    steps, logged = batch.steps, losses.metrics
    error = steps.observation["image"] / 255 - 0.5 - params["mean_image"]
    i1, i2, i3, i4 = np.maximum(estimates, 0)
    expected = {  # each term's value and weight
        "image": (np.square(error).sum((2, 3, 4)).mean() / 2, 1),
        "reward": (np.square(reward - steps.reward).mean() / 2, 30),
        "continuation": (-np.log(np.where(steps.is_terminal, 1 - continues, continues)).mean(), 1),
        "kl": (sum(block * logged[f"kl/block_{block}"] for block in (1, 2, 3, 4)), 1),
        "mi": (-0.1 * (i1 - i2 + i3 - i4), 1 / 4),
        "pull": ((params["guess"] - steps.reward.mean()) ** 2, 7),
    }
    terms = {name[5:]: x for name, x in logged.items() if name.startswith("loss/")}
    assert terms == pytest.approx({name: x for name, (x, _) in expected.items()}, rel=1e-4)
    assert total == pytest.approx(sum(w * terms[name] for name, (_, w) in expected.items()), 1e-6)
    assert losses.statistics == pytest.approx({"mean_reward": steps.reward.mean()}, abs=1e-6)


def test_no_term_silently_replaces_another(weights):
    twice = make_agent(override(CONFIG, {"model.regularisers": "pull,pull"}), SPEC).objective
    with pytest.raises(InputError, match="Two terms of the loss are named pull"):
        jax.eval_shape(twice.loss, *weights, random_batch(), KEY, 0)


def test_open_loop_predictions_see_only_the_context(weights):
    predict = jax.jit(lambda steps: WORLD.predict(weights[0], steps, 3, KEY))
    steps = random_batch().steps
    reconstructed, predicted = jax.device_get(predict(steps))
    steps.observation["image"][3:] = 0
    other_reconstructed, other_predicted = jax.device_get(predict(steps))
    np.testing.assert_array_equal(predicted, other_predicted)
    np.testing.assert_array_equal(predicted[:3], reconstructed[:3])
    assert (reconstructed[3:] != other_reconstructed[3:]).any()
