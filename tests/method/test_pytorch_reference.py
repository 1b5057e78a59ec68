"""The PyTorch baseline is a second implementation of the update, so each checks the other."""

import jax
import numpy as np
import pytest
from reference import ACTIONS, AGENTS, CONFIGS, UPDATES, reference_batch, stored, trained_state

from ifactor_jax.agents import counter_key
from ifactor_jax.common.seeds import Purpose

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
    patch = encoder["patch_0"]["kernel"].reshape(8, 8, 3, depth).transpose(3, 2, 0, 1)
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
    (x, x_bias), (y, y_bias) = dense(critic["x"]), dense(critic["y"])
    return [np.hstack([x, y]), x_bias + sum_biases * y_bias, *stack(critic)]


def in_torch_order(trees, config, sum_biases):
    """Our four learners' parameters or gradients, as PyTorch lists and shapes them."""
    world = {name: x["params"] for name, x in trees["world"].items() if name != "mean_image"}
    encoder, decoder = image_weights(world["encoder"], world["decoder"], config.model)
    blocks = [x for i in range(4) for x in block_weights(world["rssm"], i)]
    names = ("reward_relevant", "reward_irrelevant", "action_controllable", "action_uncontrollable")
    critics = [trees["side"]["params"][name] for name in names]
    return {
        "world": encoder + blocks + decoder + stack(world["reward"]),
        "side": [x for critic in critics for x in critic_weights(critic, sum_biases)],
        "actor": stack(trees["actor"]["params"]),
        "value": stack(trees["value"]["params"]),
    }


def assert_same_update(recipe, losses, gradients):
    """To PyTorch's stored losses and gradients."""
    expected = stored(recipe)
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
    after, metrics = jax.device_get(UPDATES[recipe](trained_state(recipe), reference_batch()))
    # From a new Adam, the first moment is a tenth of the clipped gradient.
    moments = {name: getattr(after.agent, name).opt_state[1][0].mu for name in LEARNERS}
    gradients = in_torch_order(jax.tree.map(lambda x: 10 * x, moments), CONFIGS[recipe], False)
    assert abs(metrics["loss/mi"]) > 1e-4
    assert_same_update(recipe, {name: metrics[f"loss/{name}"] for name in LEARNERS}, gradients)


def our_noise(recipe, state):
    """The draws of our next update, in the order of the baseline's `Noise`."""
    train, policy, rssm = CONFIGS[recipe].train, CONFIGS[recipe].policy, AGENTS[recipe].world.rssm
    key = counter_key(state.seed, Purpose.UPDATE, state.updates)
    world_key, starts_key, imagine_key = jax.random.split(key, 3)
    observe_key, shuffle_key = jax.random.split(world_key)
    action_key, state_key = jax.random.split(imagine_key)
    states = train.length * train.batch
    shuffled = jax.random.permutation(starts_key, states)[: policy.starts]
    starts = shuffled if policy.starts else np.arange(states)
    return (
        rssm.noise(observe_key, (train.length, train.batch)),
        jax.random.permutation(shuffle_key, states - train.batch),
        starts,
        jax.random.normal(action_key, (policy.horizon, len(starts), ACTIONS)),
        rssm.noise(state_key, (policy.horizon, len(starts)))[:2],
    )


@pytest.mark.parametrize("recipe", CONFIGS)
def test_where_pytorch_is_installed_it_still_computes_the_stored_values(recipe):
    torch = pytest.importorskip("torch")
    from ifactor_jax.benchmarks.baselines.torch_agent import Noise, TorchAgent
    from ifactor_jax.benchmarks.baselines.torch_ifactor import TorchLearner, to_tensors

    def tensor(x):
        return torch.tensor(np.asarray(x))

    config, state = CONFIGS[recipe], trained_state(recipe)
    params = {name: getattr(state.agent, name).params for name in LEARNERS}
    theirs = TorchLearner(TorchAgent(config, ACTIONS))
    theirs.updates = int(state.updates)
    given = [(theirs.networks[n], x) for n, x in in_torch_order(params, config, True).items()]
    if config.policy.slow_value:
        given.append((theirs.agent.slow_value, stack(state.agent.slow_value["params"])))
        theirs.agent.mean_image.copy_(tensor(params["world"]["mean_image"]))
        theirs.agent.return_spread.copy_(tensor(state.agent.return_spread))
    for network, weights in given:
        for parameter, weight in zip(network.parameters(), weights, strict=True):
            assert parameter.shape == weight.shape
            parameter.data.copy_(tensor(weight))
    noise = Noise(*jax.tree.map(tensor, our_noise(recipe, state)))
    losses = theirs.update(to_tensors(reference_batch(), torch.device("cpu")), noise)
    gradients = {
        k: [x.grad.numpy() for x in net.parameters()] for k, net in theirs.networks.items()
    }
    assert_same_update(recipe, {name: x.item() for name, x in losses.items()}, gradients)
