"""IFactor's networks in plain PyTorch. Images are [N, C, H, W]."""

import itertools
import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from ifactor_jax.config import Config, NetConfig

Blocks = Sequence[Tensor]

PARENTS = {
    "paper": ((0, 1), (0, 1), (0, 1, 2, 3), (0, 1, 2, 3)),
    "separate": ((0, 1), (0, 1), (2,), (3,)),
}
CONTROLLABLE = (True, False, True, False)
_ACTIVATIONS = {"silu": nn.SiLU, "elu": nn.ELU, "relu": nn.ReLU}


def activation(net: NetConfig) -> nn.Module:
    return _ACTIVATIONS[net.activation]()


def hidden_layer(inputs: int, width: int, net: NetConfig) -> list[nn.Module]:
    return [*normalised_layer(inputs, width, net), activation(net)]


def normalised_layer(inputs: int, width: int, net: NetConfig) -> list[nn.Module]:
    norm = [nn.RMSNorm(width, 1e-4, elementwise_affine=False)] if net.norm else []
    return [nn.Linear(inputs, width), *norm]


def mlp(inputs: int, hidden: Sequence[int], outputs: int, net: NetConfig) -> nn.Sequential:
    widths = (inputs, *hidden)
    layers = [layer for sizes in itertools.pairwise(widths) for layer in hidden_layer(*sizes, net)]
    return nn.Sequential(*layers, nn.Linear(widths[-1], outputs))


def encoder(config: Config) -> nn.Sequential:
    model, layers = config.model, list[nn.Module]()
    depths = itertools.pairwise((3, *model.channels))
    if model.images == "conv":
        for inputs, outputs in depths:
            layers += [nn.Conv2d(inputs, outputs, 4, 2), nn.ReLU()]
        head = normalised_layer(4 * model.channels[-1], model.embedding, config.net)
    else:
        for (inputs, outputs), side in zip(depths, _patches(config), strict=True):
            layers += [nn.Conv2d(inputs, outputs, side, side), activation(config.net)]
        head = hidden_layer(_cells(config) ** 2 * model.channels[-1], model.embedding, config.net)
    return nn.Sequential(*layers, nn.Flatten(), *head)


class Scale(nn.Module):
    def __init__(self, factor: float) -> None:
        super().__init__()
        self.factor = factor

    def forward(self, x: Tensor) -> Tensor:
        return self.factor * x


def conv_decoder(features: int, config: Config) -> nn.Sequential:
    model = config.model
    layers = [nn.Linear(features, model.embedding), nn.Unflatten(1, (-1, 1, 1))]
    depths = itertools.pairwise((model.embedding, *reversed(model.channels[:-1]), 3))
    for (inputs, outputs), size in zip(depths, (5, 5, 6, 6), strict=True):
        layers += [nn.ReLU(), nn.ConvTranspose2d(inputs, outputs, size, 2)]
    return nn.Sequential(*layers, *[Scale(0.1)] * config.model.centre_images)


def patch_decoder(features: int, config: Config) -> nn.Sequential:
    model, cells = config.model, _cells(config)
    layers = hidden_layer(features, model.embedding, config.net)
    layers += [nn.Linear(model.embedding, cells**2 * model.channels[-1])]
    layers += [nn.Unflatten(1, (-1, cells, cells))]
    depths = itertools.pairwise((*reversed(model.channels), 3))
    for (inputs, outputs), side in zip(depths, reversed(_patches(config)), strict=True):
        layers += [activation(config.net)]
        layers += [nn.Conv2d(inputs, outputs * side**2, 1), nn.PixelShuffle(side)]
    return nn.Sequential(*layers, Scale(0.25))


class Block(nn.Module):
    def __init__(self, index: int, actions: int, config: Config) -> None:
        super().__init__()
        model, net = config.model, config.net
        h, z = model.h_sizes[index], model.z_sizes[index]
        self.index, self.parents = index, PARENTS[model.graph][index]
        inputs = sum(model.h_sizes[p] + model.z_sizes[p] for p in self.parents) - h
        self.input = nn.Sequential(*hidden_layer(inputs + CONTROLLABLE[index] * actions, h, net))
        self.gru = nn.GRUCell(h, h)
        self.prior = mlp(h, [h], 2 * z, net)
        self.posterior = mlp(h + model.embedding, [h], 2 * z, net)

    def forward(self, h: Sequence[Tensor], z: Sequence[Tensor], action: Tensor) -> Tensor:
        inputs = [z[p] for p in self.parents] + [h[p] for p in self.parents if p != self.index]
        inputs += [action] if CONTROLLABLE[self.index] else []
        return self.gru(self.input(torch.cat(inputs, -1)), h[self.index]).float()


def moments(output: Tensor) -> tuple[Tensor, Tensor]:
    mean, raw_std = output.float().chunk(2, -1)
    return mean, functional.softplus(raw_std) + 0.1


def features(h: Sequence[Tensor], z: Sequence[Tensor]) -> Tensor:
    return torch.cat([part for pair in zip(h, z, strict=True) for part in pair], -1)


def _patches(config: Config) -> Sequence[int]:
    """Blurred frames have half the resolution."""
    first, *others = config.model.patches
    return (first // 2 if config.model.blur else first, *others)


def _cells(config: Config) -> int:
    return config.env.image_size // math.prod(config.model.patches)
