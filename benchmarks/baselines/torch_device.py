"""The device that PyTorch runs on, and what a row says of it."""

import torch

from ifactor_jax.errors import RunError

from ..timing import Row, peak_resident_bytes


def choose_device(accelerator: bool) -> torch.device:
    if accelerator and not torch.cuda.is_available():
        raise RunError("JAX runs on an accelerator that this PyTorch cannot use.")
    return torch.device("cuda" if accelerator else "cpu")


def finish(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.synchronize()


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
