"""What the model-free baselines change in a preset."""

from collections.abc import Mapping

from .fields import Settings
from .suites import SAC_RECIPE

_OWN: Mapping[str, Settings] = {
    "curl": {},
    "dbc": {"model_free.shift": 0},
    "pisac": {"model_free.entropy": 0.5, "model_free.pretrain": 500},
}
AGENTS = tuple(_OWN)

# A sequence is one stack of frames, and so many steps after it, which the agent's loss reads.
_AHEAD = {"curl": 1, "dbc": 1, "pisac": 4}

_SHARED: Settings = {
    **{k: x for k, x in SAC_RECIPE.items() if k.startswith(("net.", "mi.", "policy."))},
    "policy.actor_learning_rate": 1e-3,
    "policy.value_learning_rate": 1e-3,
    "policy.slow_value": 0.01,
}

_SMALL: Settings = {
    "policy.actor": (128, 128),
    "policy.value": (128, 128),
    "train.batch": 64,
    "train.round_updates": 50,
}

_MEDIUM: Settings = {**_SMALL, "policy.actor": (256, 256), "policy.value": (256, 256)}

# Their authors update the targets at every second step, so here the rates are half of theirs.
_PUBLISHED: Settings = {
    "env.repeat": 2,
    "model_free.channels": (32, 32, 32, 32),
    "model_free.kernels": (3, 3, 3, 3),
    "model_free.strides": (2, 1, 1, 1),
    "model_free.hidden": 512,
    "model_free.slow_encoder": 0.025,
    "model_free.temperature_learning_rate": 1e-4,
    "policy.actor": (1024, 1024),
    "policy.value": (1024, 1024),
    "policy.slow_value": 0.005,
    "train.batch": 128,
    "train.prefill": 2000,
    "train.round_steps": 200,
    "train.round_updates": 100,
}

_PUBLISHED_OWN: Mapping[str, Settings] = {
    "curl": {"train.replay_steps": 200_000},
    "dbc": {},
    "pisac": {
        "model_free.hidden": 128,
        "model_free.slow_encoder": 0.05,
        "model_free.temperature": 1.0,
        "model_free.temperature_learning_rate": 3e-4,
        "model_free.pretrain": 10_000,
        "policy.actor": (256, 256),
        "policy.value": (256, 256),
        "policy.actor_learning_rate": 3e-4,
        "policy.value_learning_rate": 3e-4,
        "train.batch": 256,
        "train.replay_steps": 200_000,
    },
}

_DEBUG: Settings = {
    "model_free.channels": (4, 4, 4),
    "model_free.hidden": 16,
    "model_free.pretrain": 0,
}


def changes(agent: str, preset: str, stack: int) -> Settings:
    """Nothing for another agent. `paper` and `large` have each one's published sizes."""
    if agent not in AGENTS:
        return {}
    sizes = {"small": _SMALL, "medium": _MEDIUM, "debug": _DEBUG}
    published = {**_PUBLISHED, **_PUBLISHED_OWN[agent]}
    length = {"train.length": stack + _AHEAD[agent]}
    return {**_SHARED, **_OWN[agent], **length, **sizes.get(preset, published)}
