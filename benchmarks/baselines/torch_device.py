"""The device that PyTorch runs on, and what a row says of it."""

from collections.abc import Callable
from typing import TypeVar

import torch
from torch.utils._pytree import tree_leaves

from ifactor_jax.errors import RunError

from ..timing import Row, peak_resident_bytes

T = TypeVar("T")

_GPU_UPDATES = 10


def choose_device(accelerator: bool) -> torch.device:
    if accelerator and not torch.cuda.is_available():
        raise RunError("JAX runs on an accelerator that this PyTorch cannot use.")
    return torch.device("cuda" if accelerator else "cpu")


def run_updates(update: Callable[[], object], device: torch.device) -> float:
    """On a GPU it waits only after several, as our scan does."""
    if device.type != "cuda":
        update()
        return 1
    for _ in range(_GPU_UPDATES):
        update()
    torch.cuda.synchronize()
    return _GPU_UPDATES


def as_cuda_graph(update: Callable[[T], object], inputs: T) -> Callable[[T], object]:
    """The whole update as one launch. Its Python numbers, such as a ramp's, stay as they are."""
    warm_up, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    warm_up.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(warm_up):
        for _ in range(3):
            update(inputs)
    torch.cuda.current_stream().wait_stream(warm_up)
    with torch.cuda.graph(graph):
        update(inputs)

    def replay(new: T) -> None:
        for captured, x in zip(tree_leaves(inputs), tree_leaves(new), strict=True):
            captured.copy_(x)
        graph.replay()

    # The graph reads the tensors that `update` holds by their addresses, so they must live on.
    replay.captured = update  # type: ignore[attr-defined]
    return replay


def describe(device: torch.device, precision: str, *models: torch.nn.Module) -> Row:
    weights = [weight for model in models for weight in model.parameters()]
    if not all(weight.isfinite().all() for weight in weights):
        raise RunError("The weights are not finite, so the timing means nothing.")
    cuda = device.type == "cuda"
    name = torch.cuda.get_device_name() if cuda else f"{torch.get_num_threads()} threads"
    return {
        "device": f"{device.type} ({name})",
        "version": f"torch {torch.__version__}",
        "precision": precision,
        "parameters": sum(weight.numel() for weight in weights),
        "peak_memory_bytes": torch.cuda.max_memory_allocated() if cuda else peak_resident_bytes(),
    }
