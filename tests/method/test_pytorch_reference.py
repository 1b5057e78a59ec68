"""The PyTorch baseline is a second implementation of the update, so each checks the other."""

import functools

import jax
import numpy as np
import optax
import pytest
from ifactor_jax.benchmarks.data import random_split
from ifactor_jax.benchmarks.updates import with_objects
from reference import (
    ACTIONS,
    AGENTS,
    CONFIGS,
    SPEC,
    UPDATES,
    reference_batch,
    stored,
    trained_state,
)

from ifactor_jax.agents import counter_key, init_state, make_agent, update
from ifactor_jax.common.seeds import Purpose
from ifactor_jax.config import preset
from ifactor_jax.nets.blurred_images import Blurred

LEARNERS = ("world", "side", "actor", "value")


def dense(layer):
    return [layer["kernel"].T, layer["bias"]]


def stack(layers):
    hidden = sorted(name for name in layers if name.startswith("hidden"))
    return [x for name in (*hidden, "output") for x in dense(layers[name])]


def convolutions(layers):
    pairs = [(layers[f"kernel_{i}"].transpose(3, 2, 0, 1), layers[f"bias_{i}"]) for i in range(4)]
    return [x for pair in pairs for x in pair]


def channels_first(x, axis, channels):
    """Reorders a flattened map from [pixel, channel] to [channel, pixel]."""
    x = np.moveaxis(x, axis, -1)
    return np.moveaxis(
        x.reshape(*x.shape[:-1], -1, channels).swapaxes(-1, -2).reshape(x.shape), -1, axis
    )


def image_weights(encoder, decoder, model):
    depth, (kernel, bias) = model.channels[-1], dense(encoder["output"])
    output, first = [channels_first(kernel, 1, depth), bias], dense(decoder["input"])
    if model.images == "conv":
        return convolutions(encoder) + output, first + convolutions(decoder)
    side = 4 if model.blur else 8
    patch = encoder["patch_0"]["kernel"].reshape(side, side, 3, depth).transpose(3, 2, 0, 1)
    cells = [channels_first(x, 0, depth) for x in dense(decoder["cells"])]
    kernel, bias = (channels_first(x, 0, 3) for x in dense(decoder["patch_0"]))
    pixels = [kernel[..., None, None], bias]
    return [patch, encoder["patch_0"]["bias"], *output], first + cells + pixels


def block_weights(rssm, i):
    layers = ("input", "gru_input", "gru_state", "prior_hidden", "prior_output")
    layers += ("posterior_hidden", "posterior_output")
    x = [
        part for name in layers for part in (rssm[f"{name}_{i}_kernel"].T, rssm[f"{name}_{i}_bias"])
    ]
    x[3], x[4] = x[4], x[3]  # a GRUCell lists both weights before its biases
    return x


def critic_weights(critic, sum_biases):
    """Ours has a bias for x and one for y. Each gets the gradient of their sum."""
    if "head" in critic:  # a predictor
        return dense(critic["context"]) + dense(critic["evidence"]) + stack(critic["head"])
    (x, x_bias), (y, y_bias) = dense(critic["x"]), dense(critic["y"])
    return [np.hstack([x, y]), x_bias + sum_biases * y_bias, *stack(critic)]


def in_torch_order(trees, config, sum_biases):
    """Our four learners' parameters or gradients, as PyTorch lists and shapes them."""
    world = {
        name: trees["world"][name]["params"] for name in ("encoder", "decoder", "rssm", "reward")
    }
    images = [world[name].get("net", world[name]) for name in ("encoder", "decoder")]
    encoder, decoder = image_weights(*images, config.model)
    if objects := trees["world"].get("objects"):
        sensors = objects["sensor_encoder"]["params"]
        decoder += dense(sensors["input"]) + dense(sensors["output"])
        decoder += stack(objects["sensor_decoders"][0]["params"])
        decoder += [x.T for x in trees["world"]["peek"]]
    blocks = [x for i in range(4) for x in block_weights(world["rssm"], i)]
    names = ("reward_relevant", "reward_irrelevant", "action_controllable", "action_uncontrollable")
    critics = [trees["side"]["params"][name] for name in names]
    return {
        "world": encoder + blocks + decoder + stack(world["reward"]),
        "side": [x for critic in critics for x in critic_weights(critic, sum_biases)],
        "actor": stack(trees["actor"]["params"]),
        "value": stack(trees["value"]["params"]),
    }


def our_update(step, config, state, batch):
    """The losses and the clipped gradients, and all metrics."""
    after, metrics = jax.device_get(step(state, batch))
    # From a new Adam, the first moment is a tenth of the clipped gradient.
    moments = {name: getattr(after.agent, name).opt_state[1][0].mu for name in LEARNERS}
    gradients = in_torch_order(jax.tree.map(lambda x: 10 * x, moments), config, False)
    return {name: metrics[f"loss/{name}"] for name in LEARNERS}, gradients, metrics


def assert_same_update(expected, losses, gradients):
    for name in LEARNERS:
        np.testing.assert_allclose(losses[name], expected[f"loss/{name}"], 1e-4, 1e-6)
        flat = expected[f"gradient/{name}"]
        parts = np.split(flat, np.cumsum([x.size for x in gradients[name]])[:-1])
        for found, part in zip(gradients[name], parts, strict=True):
            error = np.abs(np.ravel(found) - part).max()
            assert error <= 1e-3 * np.abs(part).max() + 1e-6 * np.abs(flat).max(), found.shape


@pytest.mark.parametrize(
    "recipe", ["small", *(pytest.param(x, marks=pytest.mark.long) for x in ("paper", "large"))]
)
def test_our_update_has_pytorchs_losses_and_gradients(recipe):
    inputs = (UPDATES[recipe], CONFIGS[recipe], trained_state(recipe), reference_batch())
    losses, gradients, metrics = our_update(*inputs)
    assert abs(metrics["loss/mi"]) > 1e-4
    assert_same_update(stored(recipe), losses, gradients)


def our_noise(config, agent, state):
    """The draws of our next update, in the order of the baseline's `Noise`."""
    train, policy, rssm = config.train, config.policy, agent.world.rssm
    key = counter_key(state.seed, Purpose.UPDATE, state.updates)
    world_key, starts_key, imagine_key = jax.random.split(key, 3)
    observe_key, shuffle_key = jax.random.split(world_key)
    action_key, state_key = jax.random.split(imagine_key)
    states = train.length * train.batch
    shuffled = jax.random.permutation(starts_key, states - policy.burn_in * train.batch)[
        : policy.starts
    ]
    starts = shuffled if policy.starts else np.arange(states)
    return (
        rssm.noise(observe_key, (train.length, train.batch)),
        jax.random.permutation(shuffle_key, states - train.batch),
        starts,
        jax.random.normal(action_key, (policy.horizon, len(starts), ACTIONS)),
        rssm.noise(state_key, (policy.horizon, len(starts)))[:2],
    )


def pytorch_update(config, agent, state, batch):
    """The baseline's losses and gradients, from our weights and our draws."""
    torch = pytest.importorskip("torch")
    from ifactor_jax.benchmarks.baselines import torch_ifactor
    from ifactor_jax.benchmarks.baselines.torch_agent import Noise

    def tensor(x):
        return torch.tensor(np.asarray(x))

    params = {name: getattr(state.agent, name).params for name in LEARNERS}
    theirs = torch_ifactor.TorchLearner(torch_ifactor.agent_for(config, batch))
    theirs.updates = int(state.updates)
    given = [(theirs.networks[n], x) for n, x in in_torch_order(params, config, True).items()]
    if config.policy.slow_value:
        given.append((theirs.agent.slow_value, stack(state.agent.slow_value["params"])))
        theirs.agent.view.mean_image.copy_(tensor(params["world"]["mean_image"]))
        theirs.agent.return_spread.copy_(tensor(state.agent.return_spread))
    for network, weights in given:
        for parameter, weight in zip(network.parameters(), weights, strict=True):
            assert parameter.shape == weight.shape
            parameter.data.copy_(tensor(weight))
    noise = Noise(*jax.tree.map(tensor, our_noise(config, agent, state)))
    losses = theirs.update(torch_ifactor.to_tensors(batch, torch.device("cpu")), noise)
    gradients = {
        k: [x.grad.numpy() for x in net.parameters()] for k, net in theirs.networks.items()
    }
    return {name: x.item() for name, x in losses.items()}, gradients


@pytest.mark.parametrize("recipe", CONFIGS)
def test_where_pytorch_is_installed_it_still_computes_the_stored_values(recipe):
    inputs = (CONFIGS[recipe], AGENTS[recipe], trained_state(recipe), reference_batch())
    assert_same_update(stored(recipe), *pytorch_update(*inputs))


def test_where_pytorch_is_installed_it_computes_the_update_that_small_makes():
    pytest.importorskip("torch")
    sizes = {"model.h_sizes": (9, 8, 7, 6), "model.embedding": 12, "model.channels": (4,)}
    sizes |= {"train.batch": 3, "train.length": 6, "policy.starts": 10, "net.output_gain": 1.0}
    config = preset("small", sizes | {"policy.novelty": 0, "policy.horizon": 4})
    agent, batch = make_agent(config, SPEC), reference_batch()
    readings, (levels,) = random_split(config)["image"]
    batch = batch._replace(prepared={"image": (readings, Blurred(levels))})
    step, state = jax.jit(functools.partial(update, agent)), with_objects(init_state(agent, 0))
    for _ in range(3):  # so that no weight is still 0
        state = step(state, batch)[0]
    fresh = {
        name: (x := getattr(state.agent, name)).replace(
            opt_state=optax.tree.zeros_like(x.opt_state)
        )
        for name in LEARNERS
    }
    state = state.replace(agent=state.agent.replace(**fresh))
    losses, gradients = pytorch_update(config, agent, state, batch)
    expected = {f"loss/{name}": x for name, x in losses.items()}
    expected |= {f"gradient/{k}": np.concatenate(xs, None) for k, xs in gradients.items()}
    assert_same_update(expected, *our_update(step, config, state, batch)[:2])
