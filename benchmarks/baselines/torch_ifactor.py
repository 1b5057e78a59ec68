"""IFactor's update in PyTorch: as a researcher would write it, and tuned."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ifactor_jax.cli import keep_freed_memory
from ifactor_jax.config import Config
from ifactor_jax.records import Batch, Transition

from ..data import cheetah_spec, random_batch
from ..timing import Work
from . import torch_device
from .torch_agent import Noise, TorchAgent

_COMPILED = ("observe_step", "imagine_step", "image_loss", "bounds", "value_loss")


class TorchLearner:
    def __init__(self, agent: TorchAgent, tuned: bool = False, bfloat16: bool = False) -> None:
        config = agent.config
        self.agent, self.tuned, self.updates = agent, tuned, 0
        device = agent.mean_image.device.type
        self.graphed = graphed = tuned and device == "cuda"
        self.autocast = torch.autocast(device, torch.bfloat16, bfloat16, cache_enabled=not graphed)
        self.networks: dict[str, nn.Module] = {
            "world": agent.world,
            "side": agent.critics,
            "actor": agent.actor,
            "value": agent.value,
        }
        rates = [config.model.learning_rate, config.mi.learning_rate]
        rates += [config.policy.actor_learning_rate, config.policy.value_learning_rate]
        self.optimizers = {
            name: torch.optim.Adam(
                network.parameters(), rate, eps=1e-7, fused=tuned or None, capturable=graphed
            )
            for (name, network), rate in zip(self.networks.items(), rates, strict=True)
        }

    def update(self, batch: Batch, noise: Noise) -> dict[str, Tensor]:
        """Returns each learner's loss, and leaves its clipped gradients in its parameters."""
        agent, losses = self.agent, dict[str, Tensor]()
        images = self._images(batch.steps.observation["image"])
        with self._fitting("world", losses):
            losses["world"], h, z, pairs = agent.world_loss(batch, images, noise, self.updates)
        with self._fitting("side", losses):
            losses["side"] = -agent.bounds([(x, s, y.detach(), v) for x, s, y, v in pairs]).sum()
        with self._fitting("actor", losses):
            losses["actor"], states, returns = agent.actor_loss(h, z, noise)
        with self._fitting("value", losses):
            losses["value"] = agent.value_loss(states, returns)
        if agent.slow_value is not None:
            with torch.no_grad():
                for slow, x in zip(
                    agent.slow_value.parameters(), agent.value.parameters(), strict=True
                ):
                    slow.lerp_(x, agent.config.policy.slow_value)
        self.updates += 1
        return losses

    def _images(self, pixels: Tensor) -> Tensor:
        images = pixels / 255 - 0.5
        if self.agent.config.model.centre_images:
            images -= self.agent.mean_image.lerp_(images[0].mean(0), 1 / (self.updates + 1))
        images = images.flatten(0, 1).permute(0, 3, 1, 2)  # this is channels-last already
        return images if self.tuned else images.contiguous()

    @contextlib.contextmanager
    def _fitting(self, name: str, losses: dict[str, Tensor]) -> Iterator[None]:
        """Steps one learner on the loss that the block stores. The others get no gradients."""
        for other, network in self.networks.items():
            network.requires_grad_(other == name)
        with self.autocast:
            yield
        self.optimizers[name].zero_grad()
        losses[name].backward()
        nn.utils.clip_grad_norm_(self.networks[name].parameters(), self.agent.config.train.clip)
        self.optimizers[name].step()


def updates(
    config: Config, device: torch.device, tuned: bool = False, bfloat16: bool = False
) -> Work:
    """Updates on one batch that is already on the device."""
    spec = cheetah_spec(config)
    torch.manual_seed(0)
    torch.distributions.Distribution.set_default_validate_args(False)
    agent = TorchAgent(config, spec.action_size).to(device)
    if tuned:
        _tune(agent)
    learner = TorchLearner(agent, tuned, bfloat16)
    batch = to_tensors(random_batch(config, spec), device)

    update: Callable[[Noise], object] = functools.partial(learner.update, batch)
    if learner.graphed:
        update = torch_device.as_cuda_graph(update, agent.draw_noise())

    def run() -> float:
        return torch_device.run_updates(lambda: update(agent.draw_noise()), device)

    precision = "bfloat16" if bfloat16 else "float32"
    return Work(run, lambda: torch_device.describe(device, precision, *learner.networks.values()))


def to_tensors(batch: Batch, device: torch.device) -> Batch:
    def move(x: np.ndarray) -> Any:
        return torch.as_tensor(x, device=device)

    observation = {key: move(x) for key, x in batch.steps.observation.items()}
    steps = Transition(observation, *map(move, batch.steps[1:]))
    return Batch(steps, move(batch.returns), move(batch.returns_known))


def _tune(agent: TorchAgent) -> None:
    """The two loops compile one step each: unrolled, they would take many minutes to compile."""
    keep_freed_memory()
    torch.set_float32_matmul_precision("high")
    torch.backends.cudnn.benchmark = True
    agent.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    for network in (agent.encoder, agent.reward, agent.value):
        network.compile(dynamic=False)
    for name in _COMPILED:
        setattr(agent, name, torch.compile(getattr(agent, name), dynamic=False))
