"""Updates per second of the fused train step, on random data. It needs no MuJoCo."""

import statistics
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ifactor_jax.errors import InputError, RunError
from ifactor_jax.learner.agent import make_agent
from ifactor_jax.learner.state import init_state
from ifactor_jax.learner.train_step import make_train_step
from ifactor_jax.records import EnvSpec, image_spec
from ifactor_jax.replay import ring as rings
from ifactor_jax.runtime import placement
from ifactor_jax.runtime.command_line import Parser, default_preset, given_settings, run_command
from ifactor_jax.runtime.files import write_json
from ifactor_jax.settings.presets import preset
from ifactor_jax.settings.schema import PRESET_NAMES, Config

_ACTION_SIZE = 6  # the cheetah's
_REPLAY_STEPS = 500  # per stream


def random_ring(spec: EnvSpec, streams: int, length: int) -> rings.Ring:
    generator, steps = np.random.default_rng(0), spec.zeros(streams, length)
    image = steps.observation["image"]
    image[...] = generator.integers(0, 256, image.shape, np.uint8)
    steps.action[...] = generator.uniform(-1, 1, steps.action.shape)
    steps.reward[...] = generator.uniform(0, 1, steps.reward.shape)
    return rings.append(rings.empty(spec, streams, length), steps)


def measure(config: Config, repeats: int) -> dict[str, Any]:
    """One row: the median and range over `repeats` scans, after one scan of warm-up."""
    spec = image_spec(config.env.image_size, _ACTION_SIZE)
    precision = placement.choose_precision(config.train.precision)
    scan_length = placement.choose_scan_length(config)
    agent = make_agent(config, spec, jnp.dtype(precision))
    state = init_state(agent)
    ring = random_ring(spec, config.envs, max(_REPLAY_STEPS, config.train.length))

    started = time.perf_counter()
    train_step = make_train_step(agent, scan_length, placement.compiler_options(precision))
    compiled = train_step.lower(state, ring).compile()
    compile_seconds = time.perf_counter() - started
    rates = []
    for _ in range(1 + repeats):
        started = time.perf_counter()
        state, _ = jax.block_until_ready(compiled(state, ring))
        rates.append(scan_length / (time.perf_counter() - started))
    if state.skipped:
        raise RunError(f"{state.skipped} updates were not finite, so the timing means nothing.")
    return {
        "name": "ifactor_jax",
        "preset": config.preset,
        "device": placement.describe_device(),
        "precision": precision,
        "parameters": state.parameter_count(),
        "scan_length": scan_length,
        "updates_per_second": statistics.median(rates[1:]),
        "spread": [min(rates[1:]), max(rates[1:])],
        "compile_seconds": compile_seconds,
        "peak_memory_bytes": placement.peak_memory(),
    }


def main(argv: Sequence[str] | None = None) -> None:
    parser = Parser("train_step", __doc__)
    parser.add_argument(
        "--preset",
        choices=("auto", *PRESET_NAMES),
        default="auto",
        help="auto: large on an accelerator, else small",
    )
    parser.add_argument("--repeats", type=int, default=5, metavar="N", help="timed scans [5]")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the rows there")
    parser.add_settings()
    flags = parser.parse(argv)
    if flags.repeats < 1:
        raise InputError(f"--repeats must be at least 1, not {flags.repeats}.")
    if flags.json and (flags.json.is_dir() or not flags.json.parent.is_dir()):
        raise InputError(f"--json must name a file in a folder that exists, not {flags.json}.")
    name = default_preset() if flags.preset == "auto" else flags.preset
    row = measure(preset(name, given_settings(flags)), flags.repeats)
    print(
        f"{row['preset']} on {row['device']}, {row['precision']}, "
        f"{row['parameters']:,} parameters\n"
        f"{row['updates_per_second']:.3g} updates per second "
        f"({row['spread'][0]:.3g} to {row['spread'][1]:.3g}); "
        f"compiled in {row['compile_seconds']:.0f} s; "
        f"peak memory {row['peak_memory_bytes'] / placement.GIB:.2f} GiB"
    )
    if flags.json:
        write_json(flags.json, [row])


if __name__ == "__main__":
    sys.exit(run_command(main))
