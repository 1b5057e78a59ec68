"""What each training command changes in the presets."""

from collections.abc import Mapping
from typing import Any

from .environments import VIDEO_DISTRACTORS

# The Control Suite's recipe for `small` and `medium`, in the parts that may have to give way.
BLURRED: Mapping[str, Any] = {
    "model.blur": 2.0,
    "model.image_nats": 100.0,
    "model.posterior_weight": 0.3,
    "model.learning_rate": 2e-3,
}

CALM_ACTOR: Mapping[str, Any] = {
    "policy.distribution": "censored_normal",
    "policy.entropy": 3e-3,
    "policy.burn_in": 2,
    "train.recency": 1,
}

# A long run has data enough for fewer updates on each env step.
_LONG_RUN: Mapping[str, Any] = {
    "envs": 8,
    "train.round_steps": 480,
    "eval.every": 50_000,
    "output.log_every": 5000,
    "output.save_every": 50_000,
}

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
    "model.decoder": "additive",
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

_ROBODESK: Mapping[str, Any] = {"task": "robodesk", "env.image_size": 96, "env.repeat": 2}

_ROBODESK_SIZES: Mapping[str, Any] = {
    "model.h_sizes": (120, 40, 40, 40),
    "model.z_sizes": (30, 10, 10, 10),
    "model.channels": (32, 64, 128, 256, 256),
    "policy.horizon": 15,
    "train.batch": 50,
}

_GYM: Mapping[str, Any] = {"env.repeat": 1, "env.episode_steps": 0, "model.standardise": True}

_GYM_RECIPE: Mapping[str, Any] = {
    **_GYM,
    "train.prefill": 1000,
    "train.round_steps": 100,
    "policy.horizon": 15,
    "policy.entropy": 1e-3,
    "eval.every": 5000,
}

SAC_RECIPE: Mapping[str, Any] = {
    "agent": "sac",
    "env.repeat": 2,
    "net.activation": "relu",
    "net.norm": False,
    "net.init_scale": 1.0,
    "net.output_gain": 0.001,
    "mi.discount": 0.0,
    "policy.distribution": "tanh_normal",
    "policy.min_std": 1e-4,
    "policy.starts": 0,
    "policy.discount": 0.99,
    "policy.value_unit": 1.0,
    "policy.slow_value": 0.005,
    "policy.exploration": 0.0,
    "train.length": 2,
    "train.prefill": 200,
    "train.round_steps": 200,
}

_SAC_FULL: Mapping[str, Any] = {
    **SAC_RECIPE,
    "policy.actor": (256,) * 4,
    "policy.value": (256,) * 4,
    "policy.actor_learning_rate": 2e-4,
    "policy.value_learning_rate": 2e-4,
    "train.batch": 256,
    "train.round_updates": 100,
}

_SAC_SMALL: Mapping[str, Any] = {
    **_SAC_FULL,
    "policy.actor": (128, 128),
    "policy.value": (128, 128),
    "policy.actor_learning_rate": 1e-3,
    "policy.value_learning_rate": 1e-3,
    "train.batch": 128,
}

_OFFLINE: Mapping[str, Any] = {"task": "offline", "envs": 1, "env.repeat": 1, "policy.starts": 0}

CHANGES: Mapping[str, Mapping[str, Mapping[str, Any]]] = {
    "dmc": {"medium": _LONG_RUN},
    "cartpole": {
        "small": {**_CARTPOLE, **_CARTPOLE_RECIPE},
        "medium": {**_CARTPOLE, **_CARTPOLE_RECIPE, **_CARTPOLE_LARGE},
        "large": {**_CARTPOLE, **_CARTPOLE_RECIPE, **_CARTPOLE_LARGE},
        "paper": {**_CARTPOLE, **_CARTPOLE_PAPER},
        "debug": {**_CARTPOLE, "model.open_loop": 2, "model.decoder": "additive"},
    },
    "robodesk": {
        "small": _ROBODESK,
        "medium": _ROBODESK,
        "large": {**_ROBODESK, **_ROBODESK_SIZES},
        "paper": {**_ROBODESK, **_ROBODESK_SIZES, "mi.lambdas": (0.1, 0.1)},
        "debug": {
            **_ROBODESK,
            "steps": 240,
            "env.episode_steps": 40,
            "train.prefill": 80,
            "train.round_steps": 40,
            "eval.every": 240,
            "output.log_every": 40,
        },
    },
    "gym": {
        "small": {**_GYM_RECIPE, "steps": 20_000},
        "medium": {**_GYM_RECIPE, "steps": 100_000},
        "large": _GYM_RECIPE,
        "paper": _GYM,
        "debug": _GYM,
    },
    "sac": {
        "small": _SAC_SMALL,
        "medium": _SAC_FULL,
        "large": _SAC_FULL,
        "paper": _SAC_FULL,
        "debug": SAC_RECIPE,
    },
    "offline": {
        "small": _OFFLINE,
        "medium": _OFFLINE,
        "large": _OFFLINE,
        "paper": _OFFLINE,
        "debug": {**_OFFLINE, "offline.updates": 20, "offline.log_every": 10},
    },
}


def distractor_changes(preset: str, settings: Mapping[str, Any]) -> Mapping[str, Any]:
    """What a distractor changes in a preset. A gate needs no other recipe."""
    if settings["suite"] == "robodesk" and preset != "debug":
        return (
            {}
            if "pixel_gate" in settings["model.separator"]
            else {"model.betas": (2.0, 2.0, 0.25, 0.25)}
        )
    distractor, task = settings.get("env.distractor", "none"), settings.get("task", "")
    if distractor == "none":
        return {}
    changed: dict[str, Any] = {"env.recolour": distractor in VIDEO_DISTRACTORS}
    if "pixel_gate" in settings["model.separator"]:
        return changed
    signal = 2.0 if distractor == "video_sensor" else 1.0
    changed["model.betas"] = (signal, signal, 0.25, 0.25)
    if preset == "paper" and distractor == "video_jitter" and task.startswith("reacher"):
        changed["mi.lambdas"] = (0.1, 0.1)  # as in the paper's table
    if "colour_key" in settings["model.separator"]:
        changed |= {
            "model.background_stride": 1 if preset in ("large", "paper") else 2,
            "model.graph": "separate",
            # Otherwise block 2, which reads no action, may be the first to take the body.
            "model.betas": (signal, 2 * signal, 0.25, 0.25),
        }
    return changed
