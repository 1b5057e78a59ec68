"""The PyTorch baseline is a second implementation of the update, so each checks the other."""

import functools

import jax
import numpy as np
import pytest
from toys import random_batch

from ifactor_jax.learner.agent import make_agent
from ifactor_jax.learner.state import counter_key, init_state
from ifactor_jax.learner.update import update
from ifactor_jax.records import image_spec
from ifactor_jax.seeds import Purpose
from ifactor_jax.settings.presets import PAPER_RECIPE, preset

torch = pytest.importorskip("torch")

from ifactor_jax.benchmarks.baselines.torch_agent import Noise, TorchAgent  # noqa: E402
from ifactor_jax.benchmarks.baselines.torch_ifactor import TorchLearner, to_tensors  # noqa: E402

ACTIONS = 3
BOTH = {
    "model.h_sizes": (9, 8, 7, 6),
    "model.z_sizes": (5, 4, 3, 2),
    "model.betas": (1, 2, 3, 4),
    "mi.lambdas": (3, 5),
    "mi.hidden": (8, 8),
    "net.output_gain": 1.0,
    "train.batch": 3,
    "train.length": 6,
}
CONFIGS = {
    "paper": PAPER_RECIPE
    | BOTH
    | {"model.images": "conv", "model.channels": (3, 4, 5, 6), "model.free_nats": 0.2},
    "large": BOTH | {"model.images": "conv", "model.channels": (3, 4, 5, 6)},
    "small": BOTH | {"policy.starts": 10, "model.free_nats": 3.0, "policy.entropy": 0.1},
}


def tensor(x):
    return torch.tensor(np.asarray(x))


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


def our_noise(agent, state):
    train, policy = agent.config.train, agent.config.policy
    key = counter_key(state.seed, Purpose.UPDATE, state.updates)
    world_key, starts_key, dream_key = jax.random.split(key, 3)
    observe_key, shuffle_key = jax.random.split(world_key)
    action_key, state_key = jax.random.split(dream_key)
    states = train.length * train.batch
    shuffled = jax.random.permutation(starts_key, states)[: policy.starts]
    starts = shuffled if policy.starts else np.arange(states)
    return Noise(
        agent.world.noise(observe_key, (train.length, train.batch)),
        jax.random.permutation(shuffle_key, states - train.batch),
        starts,
        jax.random.normal(action_key, (policy.horizon, len(starts), ACTIONS)),
        agent.world.noise(state_key, (policy.horizon, len(starts)))[:2],
    )


@pytest.mark.parametrize("recipe", CONFIGS)
def test_given_our_weights_and_noise_pytorch_has_our_losses_and_gradients(recipe):
    config, spec = preset("debug", CONFIGS[recipe]), image_spec(64, ACTIONS)
    agent, batch = make_agent(config, spec), random_batch(spec, length=6, size=3)
    batch.steps.is_last[2, 1] = batch.steps.is_first[3, 1] = True
    batch.returns_known[-2:, 0] = False
    step, state = jax.jit(functools.partial(update, agent)), init_state(agent)
    for _ in range(30):  # biases, the slow value and the MI estimates all leave their start
        state, _ = step(state, batch)
    learners = ("world", "side", "actor", "value")
    # From a fresh Adam, the first moment is a tenth of the clipped gradient.
    for name in learners:
        fresh = agent.optimizer(name).init(getattr(state, name).params)
        state = state.replace(**{name: getattr(state, name).replace(opt_state=fresh)})
    after, metrics = jax.device_get(step(state, batch))
    moments = {name: getattr(after, name).opt_state[1][0].mu for name in learners}
    gradients = in_torch_order(moments, config, sum_biases=False)
    params = jax.device_get({name: getattr(state, name).params for name in learners})

    theirs = TorchLearner(TorchAgent(config, ACTIONS))
    theirs.updates = int(state.updates)
    given = [(theirs.networks[n], x) for n, x in in_torch_order(params, config, True).items()]
    if config.policy.slow_value:
        given.append((theirs.agent.slow_value, stack(state.slow_value["params"])))
        theirs.agent.mean_image.copy_(tensor(params["world"]["mean_image"]))
        theirs.agent.return_spread.copy_(tensor(state.return_spread))
    for network, weights in given:
        for parameter, weight in zip(network.parameters(), weights, strict=True):
            assert parameter.shape == weight.shape
            parameter.data.copy_(tensor(weight))
    noise = jax.tree.map(tensor, jax.jit(functools.partial(our_noise, agent))(state))
    losses = theirs.update(to_tensors(batch, torch.device("cpu")), noise)

    assert abs(metrics["loss/mi"]) > 1e-4
    for name, network in theirs.networks.items():
        np.testing.assert_allclose(losses[name].item(), metrics[f"loss/{name}"], 1e-4, 1e-6)
        largest = max(np.abs(x).max() for x in gradients[name])
        for parameter, ours in zip(network.parameters(), gradients[name], strict=True):
            error = np.abs(parameter.grad.numpy() / 10 - ours).max()
            assert error <= 1e-3 * np.abs(ours).max() + 1e-6 * largest, (name, ours.shape)
