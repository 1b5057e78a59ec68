import types

import jax
import numpy as np
import pytest
from toys import SPEC, tiny_config

from ifactor_jax.method.actor_critic import actor_loss, value_loss
from ifactor_jax.method.imagine import Starts, choose_starts
from ifactor_jax.method.novelty import Search
from ifactor_jax.nets import Latent
from ifactor_jax.nets.actor import ClippedNormal
from ifactor_jax.nets.ops import Ops


def adding_agent(terminal_at):
    """The state adds up the actions and is its own reward; the parameters are action and slope."""
    settings = {
        "horizon": 4,
        "discount": 0.5,
        "return_lambda": 1,
        "entropy": 0,
        "scale_returns": False,
    }
    world = types.SimpleNamespace(
        rssm=types.SimpleNamespace(noise=lambda key, shape: None, ops=Ops()),
        imagine_step=lambda params, latent, action, noise: Latent(
            (latent.h[0] + action,), latent.z
        ),
        heads=types.SimpleNamespace(
            predict=lambda _, x: (x[..., 0], 1.0 * (x[..., 0] != terminal_at))
        ),
    )
    nets = types.SimpleNamespace(
        config=tiny_config(**{f"policy.{name}": value for name, value in settings.items()}).policy,
        actor=SPEC,
        discrete=False,
        policy=lambda action, x: ClippedNormal(action + 0 * x, 0 * x),
        values=lambda slope, x: slope * x[..., 0],
    )
    return nets, world


def imagined(agent, start_is_terminal=False, search=None, replayed=()):
    ten = types.SimpleNamespace(params=10.0)
    state = types.SimpleNamespace(world=ten, value=ten, return_spread=0.0, search=search)
    zero = Latent((np.zeros((1, 1), "f"),), (np.zeros((1, 0), "f"),))
    starts, loss = (
        Starts(zero, np.array([start_is_terminal]), np.float32(replayed)[:, None]),
        jax.value_and_grad(actor_loss, has_aux=True),
    )
    return jax.device_get(jax.jit(lambda: loss(1.0, *agent, state, starts, jax.random.key(0)))())


def test_losses_by_hand_in_a_world_that_counts():
    agent = adding_agent(terminal_at=-1)
    (loss, trajectory), gradient = imagined(agent)
    # s = 1, 2, 3, 4; G_4 = 40, G_3 = 3 + 20, G_2 = 2 + 11.5, G_1 = 1 + 6.75.
    assert trajectory.features.ravel().tolist() == [1, 2, 3, 4]
    assert trajectory.returns.ravel().tolist() == [7.75, 13.5, 23]
    assert loss == pytest.approx(-(7.75 + 13.5 / 2 + 23 / 4) / 3)
    assert gradient == pytest.approx(float(loss))  # every return is proportional to the action
    error = 2.25**2 + 6.5**2 / 2 + 7**2 / 4
    assert value_loss(10.0, agent[0], None, trajectory)[0] == pytest.approx(error / 6)
    assert value_loss(10.0, agent[0], 9.0, trajectory)[0] == pytest.approx(
        (error + 1 + 4 / 2 + 9 / 4) / 6
    )


def test_nothing_counts_after_a_terminal_state():
    (_, trajectory), _ = imagined(adding_agent(terminal_at=2))
    assert trajectory.returns.ravel().tolist()[:2] == [2, 2]
    assert trajectory.weights.ravel().tolist() == [1, 0.5, 0]
    (_, trajectory), _ = imagined(adding_agent(terminal_at=-1), start_is_terminal=True)
    assert not trajectory.weights.any()


def test_the_bonus_draws_the_actor_away_from_replayed_states_until_it_has_faded():
    def gradient(**options):
        return imagined(adding_agent(terminal_at=-1), **options)[1]

    plain, start = gradient(), Search.start()
    assert gradient(search=start, replayed=[-1, 0]) < plain - 0.1
    assert gradient(search=start, replayed=[5, 6]) > plain + 0.1
    assert gradient(search=start._replace(found=1e4), replayed=[5, 6]) == pytest.approx(plain)


def test_starts_are_different_states_with_their_own_flags():
    latent = np.arange(12).reshape(3, 4)
    starts = choose_starts(Latent((latent, -latent), ()), latent % 2 == 0, 7, jax.random.key(0))
    assert len(set(starts.latent.h[0].tolist())) == 7
    np.testing.assert_array_equal(starts.is_terminal, starts.latent.h[0] % 2 == 0)
    assert starts.replayed.tolist() == [*range(12)]


@pytest.mark.parametrize("count", [0, 4])
def test_no_start_is_of_the_burn_in(count):
    latent = np.arange(12).reshape(3, 4)
    starts = choose_starts(Latent((latent,), ()), latent % 2 == 0, count, jax.random.key(0), 2)
    assert sorted(starts.latent.h[0].tolist()) == [8, 9, 10, 11]
