"""What the blocks see and rebuild, in plain PyTorch: the whole image, or the gate's parts."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ifactor_jax.config import Config
from ifactor_jax.records import Batch

from . import torch_nets as nets

_GAIN = 8.0  # on blurred frames
_CENTRE, _PEEK, _FASTEST = 2, 4, 10.0


class WholeImage(nn.Module):
    """Every block sees the frame, less the running mean of all frames."""

    mean_image: Tensor

    def __init__(self, config: Config) -> None:
        super().__init__()
        model, side = config.model, config.env.image_size
        self.config, self.encoder = config, nets.encoder(config)
        decoder = nets.conv_decoder if model.images == "conv" else nets.patch_decoder
        self.decoder = decoder(sum(model.h_sizes + model.z_sizes), config)
        self.register_buffer("mean_image", torch.zeros(side, side, 3))

    def update_mean(self, pixels: Tensor, updates: int) -> None:
        if self.config.model.centre_images:
            self.mean_image.lerp_(_unit(pixels[0]).mean(0), 1 / (updates + 1))

    def seen(self, batch: Batch) -> Any:
        """What `embed` and `loss` take: here images [T B, C, H, W], which are channels-last."""
        return _frames(_unit(batch.steps.observation["image"]) - self.mean_image)

    def embed(self, seen: Any) -> Sequence[Tensor]:
        """Each block's [T B, E]."""
        return [self.encoder(seen)] * 4

    def of_controllable(self, embeddings: Sequence[Tensor]) -> Tensor:
        """What blocks 1 and 3 read."""
        return embeddings[0]

    def loss(self, state: Tensor, seen: Any) -> Tensor:
        return (self.decoder(state).float() - seen).square().sum() / (2 * len(seen))


class Split(NamedTuple):
    """A batch's frames as the gate leaves them."""

    scene: Tensor  # [T B, C, H / 2, W / 2]
    sensors: Tensor  # [T B, slots, 2 readings]: with their speeds
    known: Tensor  # the same: 0 for a speed with no step before it
    weight: Tensor  # []: of the scene's loss


class ObjectGate(WholeImage):
    """With the scene and all objects in block 1, as in most tasks. The other blocks cost little.

    It is given the readings and the blurred scenes, which our timing has to keep up to date.
    """

    blur: Tensor
    in_block_1: Tensor

    def __init__(self, config: Config, slots: int, readings: int, objects: int) -> None:
        super().__init__(config)
        model, net, side = config.model, config.net, config.env.image_size
        width, self.rebuilt = model.embedding, readings + _CENTRE
        self.own_size, self.objects = model.h_sizes[0] + model.z_sizes[0], objects
        self.sensor_encoder = nn.Sequential(
            nn.Linear(2 * slots * readings, width),
            nets.activation(net),
            *nets.hidden_layer(width, width, net),
        )
        half = (width + 1) // 2
        self.sensor_decoder = nets.mlp(self.own_size, (half, half), slots * self.rebuilt, net)
        self.peek = nn.Sequential(nn.Linear(width, _PEEK, False), nn.Linear(_PEEK, width, False))
        distances = torch.arange(side) - torch.arange(0.5, side, 2)[:, None]
        self.register_buffer("blur", (-0.5 * (distances / model.blur) ** 2).softmax(1))
        self.register_buffer("in_block_1", torch.arange(slots)[:, None] < objects)

    def seen(self, batch: Batch) -> Split:
        (readings, (levels,)), steps = batch.prepared["image"], batch.steps
        follows = functional.pad(~steps.is_first[1:], (0, 0, 1, 0))[..., None, None]
        speeds = ((readings - readings.roll(1, 0)) * follows).clamp(-_FASTEST, _FASTEST)
        known = torch.cat([torch.ones_like(readings), follows.expand_as(readings)], -1)
        mean = self._blurred(self.mean_image)
        sample = self._blurred(_unit(steps.observation["image"][::8])) - mean
        spread = sample.square().sum((-3, -2, -1)).mean() / 2
        return Split(
            _frames(_GAIN * (_unit(levels / 256) - mean)),
            torch.cat([readings, speeds], -1).flatten(0, 1),
            known.flatten(0, 1),
            self.config.model.image_nats / (spread + 0.01) / _GAIN**2,
        )

    def embed(self, seen: Split) -> Sequence[Tensor]:
        sensors = (seen.sensors * self.in_block_1).flatten(1)
        first = self.sensor_encoder(sensors) + self.encoder(seen.scene)
        blank = self.sensor_encoder(torch.zeros_like(sensors[:1]))
        views = [first, blank + self.peek(2 * blank), blank, blank]
        return [x.expand_as(first) for x in views]

    def of_controllable(self, embeddings: Sequence[Tensor]) -> Tensor:
        return torch.cat([embeddings[0], embeddings[2]], -1)

    def loss(self, state: Tensor, seen: Split) -> Tensor:
        own = state[:, : self.own_size]
        scene = super().loss(functional.pad(own, (0, state.shape[1] - self.own_size)), seen.scene)
        rebuilt = self.sensor_decoder(own).float().unflatten(1, (-1, self.rebuilt))
        missed = (rebuilt * self.in_block_1 - seen.sensors[..., : self.rebuilt]).square()
        objects = (missed * seen.known[..., : self.rebuilt]).sum() / (2 * len(state))
        return seen.weight * scene + self.config.model.object_weight * objects

    def _blurred(self, images: Tensor) -> Tensor:
        return torch.einsum("yh,...hwc,xw->...yxc", self.blur, images, self.blur)


def _unit(levels: Tensor) -> Tensor:
    return levels / 255 - 0.5


def _frames(images: Tensor) -> Tensor:
    return images.flatten(0, 1).permute(0, 3, 1, 2)
