"""IFactor's update in PyTorch: as a researcher would write it, and tuned."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map

from ifactor_jax.cli import keep_freed_memory
from ifactor_jax.config import Config
from ifactor_jax.records import Batch

from ..data import OBJECTS, cheetah_spec, random_batch, random_split
from ..timing import Work
from . import torch_device
from .torch_agent import Noise, TorchAgent
from .torch_views import ObjectGate, WholeImage

# The two loops compile one step each: unrolled, they would take many minutes to compile.
_COMPILED = (
    "embed",
    "observe_step",
    "model_terms",
    "questions",
    "imagine_step",
    "policy_terms",
    "value_loss",
)


class TorchLearner:
    def __init__(self, agent: TorchAgent, tuned: bool = False, bfloat16: bool = False) -> None:
        config = agent.config
        self.agent, self.updates = agent, 0
        device = agent.return_spread.device.type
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
        self.in_use = [*agent.world.parameters(), *agent.actor.parameters()]
        self.average = [x.detach().clone() for x in self.in_use if config.train.average]

    def update(self, batch: Batch, noise: Noise) -> dict[str, Tensor]:
        """Returns each learner's loss, and leaves its clipped gradients in its parameters."""
        agent, losses = self.agent, dict[str, Tensor]()
        agent.view.update_mean(batch.steps.observation["image"], self.updates)
        with self._fitting("world", losses):
            losses["world"], h, z, rows = agent.world_loss(batch, noise, self.updates)
        with self._fitting("side", losses):
            losses["side"] = agent.critics(*tree_map(Tensor.detach, rows))[1]
        with self._fitting("actor", losses):
            losses["actor"], states, returns = agent.actor_loss(h, z, noise)
        with self._fitting("value", losses):
            losses["value"] = agent.value_loss(states, returns)
        if (slow := agent.slow_value) is not None:
            _follow(slow.parameters(), agent.value.parameters(), agent.config.policy.slow_value)
        if span := agent.config.train.average:
            _follow(self.average, self.in_use, 1 / min(max(0.05 * self.updates, 1), span))
        self.updates += 1
        return losses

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
    batch = random_batch(config, spec)
    if "object_gate" in config.model.separator:
        batch = batch._replace(prepared=random_split(config))
    agent = agent_for(config, batch).to(device)
    if tuned:
        _tune(agent)
    learner = TorchLearner(agent, tuned, bfloat16)
    batch = to_tensors(batch, device)

    update: Callable[[Noise], object] = functools.partial(learner.update, batch)
    if learner.graphed:
        update = torch_device.as_cuda_graph(update, agent.draw_noise())

    def run() -> float:
        return torch_device.run_updates(lambda: update(agent.draw_noise()), device)

    precision = "bfloat16" if bfloat16 else "float32"
    return Work(run, lambda: torch_device.describe(device, precision, *learner.networks.values()))


def agent_for(config: Config, batch: Batch) -> TorchAgent:
    """It has the object gate if the batch has what that prepares."""
    view = WholeImage(config)
    if batch.prepared:
        slots, readings = batch.prepared["image"][0].shape[2:]
        view = ObjectGate(config, slots, readings, OBJECTS)
    return TorchAgent(config, batch.steps.action.shape[-1], view)


def to_tensors(batch: Batch, device: torch.device) -> Batch:
    def moved(x: np.ndarray | None) -> Tensor | None:
        # PyTorch hardly computes with uint16.
        return x if x is None else torch.tensor(x.astype("f4") if x.dtype == "u2" else x).to(device)

    return tree_map(moved, batch)


@torch.no_grad()
def _follow(slow: Iterable[Tensor], fast: Iterable[Tensor], rate: float) -> None:
    torch._foreach_lerp_(list(slow), list(fast), rate)


def _tune(agent: TorchAgent) -> None:
    keep_freed_memory()
    torch.set_float32_matmul_precision("high")
    torch.backends.cudnn.benchmark = True
    agent.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    agent.critics.compile(dynamic=False)
    for name in _COMPILED:
        setattr(agent, name, torch.compile(getattr(agent, name), dynamic=False))
