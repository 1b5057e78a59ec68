"""What each baseline changes in a preset, whose own values are IFactor's."""

from collections.abc import Mapping

from .fields import Settings
from .learning import ModelConfig

# These settings share the image among IFactor's blocks. Each baseline does that in its own way.
_ONE_DECODER: Settings = {
    "model.decoder": "joint",
    "model.two_encoders": False,
    "model.decoder_gradient": 1.0,
    "model.late_blocks": (0, 0),
}

# The settings that each baseline fixes.
FIXED: Mapping[str, Settings] = {
    "dreamer": _ONE_DECODER,
    "denoised_mdp": _ONE_DECODER,
    "tia": {
        **_ONE_DECODER,
        "model.decoder": "masked",
        "model.two_encoders": True,
    },
}


def block_count(agent: str, factorization: str) -> int:
    """The number of blocks in an agent's latent state. All but the baselines have four."""
    return {"dreamer": 1, "denoised_mdp": len(factorization), "tia": 2}.get(agent, 4)


def matched(agent: str, model: ModelConfig, blocks: int) -> Settings:
    """A baseline of about IFactor's size in `model`, with its betas for signal and for noise."""
    if agent not in FIXED:
        return {}
    h, z, betas = model.h_sizes, model.z_sizes, model.betas
    signal = (h[0], z[0] + z[1], betas[0])
    parts = {
        1: [(h[0] + h[1], sum(z), betas[0])],
        2: [signal, (h[2] + h[3], z[2] + z[3], betas[3])],
        3: [signal, (h[3], z[3], betas[3]), (h[2], z[2], betas[2])],
    }[blocks]
    h, z, betas = zip(*parts, strict=True)
    return {**FIXED[agent], "model.h_sizes": h, "model.z_sizes": z, "model.betas": betas}


def published(agent: str, model: ModelConfig, blocks: int, desk: bool, noisy: bool) -> Settings:
    """The values that a baseline's authors published, which `paper` uses."""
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
