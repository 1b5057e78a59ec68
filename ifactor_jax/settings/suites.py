"""What each training command changes in the presets, and the settings that it has no use for."""

from collections.abc import Mapping
from typing import Any

_CARTPOLE: Mapping[str, Any] = {
    "task": "cartpole",
    "env.repeat": 1,
    "env.episode_steps": 200,
}

_CARTPOLE_PAPER: Mapping[str, Any] = {
    "steps": 200_000,
    "envs": 5,
    "model.h_sizes": (15, 15, 15, 15),
    "model.z_sizes": (2, 2, 1, 4),
    "model.head": (100, 100),
    "model.betas": (0.1, 0.1, 0.1, 0.1),
    "mi.lambdas": (0.1, 0.1),
    "policy.horizon": 8,
    "policy.entropy": 1e-3,
    "train.batch": 20,
    "train.length": 30,
    "train.prefill": 1000,
    "train.round_steps": 5,
    "train.round_updates": 5,
}

_CARTPOLE_RECIPE: Mapping[str, Any] = {
    "steps": 150_000,
    "envs": 16,
    "cartpole.start_range": 1.8,
    "model.h_sizes": (64, 16, 8, 32),
    "model.z_sizes": (4, 2, 1, 4),
    "model.graph": "separate",
    "model.images": "patch",
    "model.channels": (8, 32),
    "model.patches": (4, 4),
    "model.additive": True,
    "model.embedding": 128,
    "model.head": (64, 64),
    "model.betas": (0.03, 0.03, 0.1, 0.5),
    "model.free_nats": 0.0,
    "model.posterior_weight": 1.0,
    "model.std_bias": -2.0,
    "model.reward_weight": 300.0,
    "model.decoder_gradient": 0.02,
    "model.late_blocks": (1200, 600),
    "model.open_loop": 8,
    "model.weight_decay": 0.05,
    "model.learning_rate": 2e-3,
    "mi.hidden": (32, 32),
    "policy.actor": (64, 64),
    "policy.value": (64, 64),
    "policy.horizon": 12,
    "policy.starts": 128,
    "policy.discount": 0.97,
    "policy.entropy": 3e-3,
    "policy.value_unit": 10.0,
    "policy.actor_learning_rate": 5e-4,
    "policy.value_learning_rate": 1e-3,
    "train.batch": 20,
    "train.length": 14,
    "train.prefill": 20_000,
    "output.log_every": 2000,
    "output.save_every": 20_000,
    "eval.episodes": 20,
}

# The recipe needs the patch decoder, so this widens that in place of the paper's convolutions.
_CARTPOLE_LARGE: Mapping[str, Any] = {
    "steps": 200_000,
    "model.channels": (16, 64),
    "model.embedding": 256,
    "policy.starts": 0,
    "train.batch": 64,
    "train.length": 20,
}

_OFFLINE: Mapping[str, Any] = {"task": "offline", "envs": 1, "env.repeat": 1, "policy.starts": 0}

_CHANGES: Mapping[str, Mapping[str, Mapping[str, Any]]] = {
    "cartpole": {
        "small": {**_CARTPOLE, **_CARTPOLE_RECIPE},
        "large": {**_CARTPOLE, **_CARTPOLE_RECIPE, **_CARTPOLE_LARGE},
        "paper": {**_CARTPOLE, **_CARTPOLE_PAPER},
        "debug": {**_CARTPOLE, "model.open_loop": 2, "model.additive": True},
    },
    "offline": {
        "small": _OFFLINE,
        "large": _OFFLINE,
        "paper": _OFFLINE,
        "debug": {**_OFFLINE, "offline.updates": 20, "offline.log_every": 10},
    },
}

# Names, and sections that end in a dot.
_UNUSED = {
    "dmc": "cartpole. offline. model.vector_weight",
    "cartpole": """task offline. env.repeat env.camera env.fast_render env.workers
        model.vector_weight policy.distribution policy.min_std policy.exploration""",
    "offline": """task steps envs cartpole. policy. eval. env.repeat env.episode_steps env.camera
        env.fast_render env.workers train.prefill train.round_steps train.round_updates
        train.replay_steps train.replay train.overlap train.devices output.log_every
        output.save_every""",
}


def changes(suite: str, preset: str) -> Mapping[str, Any]:
    return _CHANGES.get(suite, {}).get(preset, {})


def uses(suite: str, setting: str) -> bool:
    unused = _UNUSED[suite].split()
    return setting not in unused and setting.partition(".")[0] + "." not in unused
