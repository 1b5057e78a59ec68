from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from ifactor_jax.nets import Latent
from ifactor_jax.nets.graph import GRAPHS
from ifactor_jax.objectives.conditional_information import (
    Predictor,
    Predictors,
    Question,
    information,
    questions,
)
from ifactor_jax.records import ArraySpec, Batch, EnvSpec

KEY = jax.random.key(0)


def fitted(module, draw, loss, cases):
    """For each case, the module's output on new rows, after it has learned from other ones."""
    adam = optax.adam(optax.cosine_decay_schedule(1e-2, 600))

    def step(case, carry, key):
        params, state = carry
        grads = jax.grad(lambda p: loss(module.apply(p, draw(case, key, 128))))(params)
        updates, state = adam.update(grads, state)
        return (optax.apply_updates(params, updates), state), None

    @jax.jit
    def run(case):
        params = module.init(KEY, draw(case, KEY, 2))
        keys = jax.random.split(KEY, 600)
        (params, _), _ = jax.lax.scan(partial(step, case), (params, adam.init(params)), keys)
        return module.apply(params, draw(case, jax.random.key(1), 32_768))

    return list(map(run, cases))


def test_a_gaussians_conditional_information_is_not_drowned_by_what_the_context_tells():
    def draw(own, key, count):
        context, news, noise = jax.random.normal(key, (3, count, 1))
        target = context + own * news + 0.5 * noise
        return Question(target, context + news, context, jnp.ones(count, bool))

    estimates = list(map(information, fitted(Predictor((16, 16)), draw, jnp.sum, [0.0, 0.5])))
    assert estimates == pytest.approx([0, np.log(2) / 2], abs=0.03)


def test_i3_less_i4_is_zero_where_the_actions_do_nothing_though_z_copies_them():
    spec = EnvSpec({"vector": ArraySpec((1,), "float32")}, action_size=1)

    def draw(effect, key, count):
        action, noise, *others = jax.random.normal(key, (4, 2, count, 1))
        z = (action, others[0], action, others[1])
        steps = spec.zeros(2, count)._replace(action=action, is_first=np.zeros((2, count), bool))
        batch = Batch(steps, noise[..., 0], np.ones((2, count), bool))
        return questions(GRAPHS["separate"], Latent(z, z), effect * action + noise, batch)

    results = fitted(Predictors((16, 16)), draw, lambda outputs: outputs[1], [0.0, 1.0])
    gains = [i3 - i4 for (_, _, i3, i4), _ in results]
    assert gains == pytest.approx([0, np.log(2) / 2], abs=0.03)
