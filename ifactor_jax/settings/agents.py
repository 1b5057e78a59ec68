"""What each baseline changes in a preset, whose own values are IFactor's."""

from collections.abc import Mapping
from typing import Any

from .learning import ModelConfig

Settings = Mapping[str, Any]

# These settings divide the image between IFactor's blocks, which a baseline does its own way.
_UNDIVIDED: Settings = {
    "model.decoder": "joint",
    "model.two_encoders": False,
    "model.decoder_gradient": 1.0,
    "model.late_blocks": (0, 0),
}
_OWN_DIVISION: Mapping[str, Settings] = {
    "denoised_mdp": {"model.foreground": False},
    "tia": {"model.foreground": False, "model.decoder": "masked", "model.two_encoders": True},
}


def block_count(agent: str, factorization: str) -> int:
    return {"ifactor": 4, "dreamer": 1, "denoised_mdp": len(factorization), "tia": 2}[agent]


def image_settings(agent: str) -> Settings:
    """Those that a baseline fixes."""
    return {**_UNDIVIDED, **_OWN_DIVISION.get(agent, {})}


def derived(agent: str, model: ModelConfig, blocks: int) -> Settings:
    """About IFactor's size in that preset, with its betas for the signal and for the noise."""
    if agent == "ifactor":
        return {}
    h, z, betas = model.h_sizes, model.z_sizes, model.betas
    signal, noise = (h[0], z[0] + z[1], betas[0]), (h[2] + h[3], z[2] + z[3], betas[3])
    parts = {
        1: [(h[0] + h[1], sum(z), betas[0])],
        2: [signal, noise],
        3: [signal, (h[3], z[3], betas[3]), (h[2], z[2], betas[2])],
    }[blocks]
    names = ("model.h_sizes", "model.z_sizes", "model.betas")
    sizes = dict(zip(names, zip(*parts, strict=True), strict=True))
    return {**image_settings(agent), **sizes}


def published(agent: str, model: ModelConfig, blocks: int, desk: bool, noisy: bool) -> Settings:
    """The authors' own values, which `paper` uses."""
    if agent == "dreamer":
        return {"model.h_sizes": (200,), "model.z_sizes": (30,), "model.betas": (1.0,)}
    if agent == "tia":
        return {
            "model.h_sizes": (200, 200),
            "model.z_sizes": (30, 30),
            "model.betas": (1.0, 1.0),
            "model.channels": tuple(26 * width // 32 for width in model.channels),
            "tia.adversary_weight": 20_000.0,
        }
    if agent == "denoised_mdp":
        alpha, beta = (2.0, 0.125) if desk else (1.0, 0.25 if noisy else 1.0)
        sizes = (
            [(120,) * 2, (20, 10 if desk else 20)] if blocks == 2 else [(120, 70, 70), (20, 10, 10)]
        )
        return {
            "model.h_sizes": sizes[0],
            "model.z_sizes": sizes[1],
            "model.betas": (alpha, *[alpha * beta] * (blocks - 1)),
        }
    return {}
