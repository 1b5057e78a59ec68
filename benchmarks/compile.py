"""Compile the train step for a GPU that is not here, and count what an update would launch.

With --env.backend=mjx it also compiles the step that has the environments inside it.
"""

import collections
import os
from typing import TYPE_CHECKING, Any

from ifactor_jax.cli import Argv, Parser, run_command
from ifactor_jax.common.files import write_json
from ifactor_jax.config import Config
from ifactor_jax.errors import RunError

from . import report
from .data import cheetah_spec
from .report import OURS
from .timing import Row

if TYPE_CHECKING:  # JAX must not start before its environment is set
    from ifactor_jax.devices.placement import Placement

# XLA's GpuTargetConfigProto, with the figures of NVIDIA's data sheet.
_TARGETS = {
    "h100": """
        gpu_device_info {
          cuda_compute_capability { major: 9 minor: 0 }
          core_count: 132  fpus_per_core: 128  clock_rate_ghz: 1.98
          threads_per_warp: 32  threads_per_block_limit: 1024  threads_per_core_limit: 2048
          block_dim_limit_x: 2147483647  block_dim_limit_y: 65535  block_dim_limit_z: 65535
          registers_per_block_limit: 65536  registers_per_core_limit: 65536
          shared_memory_per_block: 49152  shared_memory_per_block_optin: 232448
          shared_memory_per_core: 233472  l2_cache_size: 52428800
          device_memory_size: 85049802752  memory_bandwidth: 3352320000000
        }
        platform_name: "CUDA"  device_description_str: "NVIDIA H100 80GB HBM3"
        runtime_version { major: 12 minor: 9 }  dnn_version_info { major: 9 minor: 22 }
    """
}
# The code inside a kernel is never run, and optimising it would take most of the time.
_UNOPTIMISED = {"xla_backend_optimization_level": 0, "xla_gpu_disable_gpuasm_optimizations": True}


def main(argv: Argv = None) -> None:
    parser = Parser("compile", __doc__)
    parser.add_argument("--target", choices=_TARGETS, default="h100", help="[h100]")
    flags = report.parse(parser, argv, timed=False)
    if not report.installed("jax_cuda13_plugin"):
        report.require("benchmarks.compile", "cuda", "jax_cuda12_plugin")
    os.environ.update(JAX_PLATFORMS="cpu", JAX_SKIP_CUDA_CONSTRAINTS_CHECK="1")
    config = report.chosen_config(flags, task="cheetah_run")
    placed = absent_gpu(flags.target, config)
    lowered = lower_train_step(config, placed)
    rows: list[Row] = [{"name": OURS} | describe(lowered, placed.scan_length)]
    if config.env.backend == "mjx":
        updates = placed.scan_length * placed.turns
        rows.append({"name": f"{OURS}_mjx"} | describe(lower_fused_step(config, placed), updates))
    about = {"preset": config.preset, "target": flags.target, "precision": placed.precision}
    print(f"\n{config.preset} in {placed.precision}, compiled for the {flags.target}\n")
    report.print_table(list(map(_cells, rows)))
    report.print_table(
        [
            {"part": part, "kernels an update": f"{count:,.0f}"}
            for part, count in rows[-1]["kernels_by_part"].items()
        ]
    )
    if flags.json:
        write_json(flags.json, [row | about for row in rows])


def absent_gpu(target: str, config: Config) -> "Placement":
    """The choices of a run on one such device, which can compile and do nothing else."""
    import jax
    from jax.experimental import topologies

    from ifactor_jax.common.sharding import AXIS
    from ifactor_jax.devices.placement import Placement, scans_of

    try:
        topology = topologies.get_topology_desc(
            target, "cuda", target_config=_TARGETS[target], topology="1x1x1"
        )
    except (RuntimeError, NotImplementedError) as error:
        raise RunError(f"JAX's CUDA plugin cannot compile for the {target}: {error}") from error
    precision = "float32" if config.train.precision == "float32" else "bfloat16"
    length, turns = scans_of(config, on_cpu=False)
    mesh = jax.sharding.Mesh(topology.devices, (AXIS,))
    return Placement(mesh, precision, length, overlap=True, replay_on_host=False, turns=turns)


def lower_train_step(config: Config, placed: "Placement") -> Any:
    """The scan of updates, with the replay buffer of a whole run."""
    from .updates import whole_on

    spec = cheetah_spec(config)
    state, buffer = _learner(config, spec, placed)
    return placed.train_step(config, spec).lower(*whole_on(placed, ([state], [buffer])))


def lower_fused_step(config: Config, placed: "Placement") -> Any:
    """The same, with the environments."""
    import jax
    import numpy as np

    from ifactor_jax.envs.sources import environment
    from ifactor_jax.training.drivers import fused_step
    from ifactor_jax.training.drivers.device_collector import EnvState

    from .updates import whole_on

    env: Any = environment(config)
    agent = placed.agent(config, env.spec)
    state, buffer = _learner(config, env.spec, placed)
    carry = jax.eval_shape(lambda: agent.init_carry(config.envs))
    collection = fused_step.Collection.of(buffer, carry, EnvState.blank(env, config.envs), 0)
    step = fused_step.compiled(fused_step.FusedStep(agent, env, config, placed), 1)
    return step.lower(*whole_on(placed, ([state], [collection], np.zeros(1, np.int32))))


def describe(lowered: Any, updates: int) -> Row:
    """Kernels leave out collecting, whose loops have no fixed length."""
    from .hlo import launches, part_of

    compiled = lowered.compile(_UNOPTIMISED)
    kinds: collections.Counter[str] = collections.Counter()
    parts: collections.Counter[str] = collections.Counter()
    for (kind, scope), times in launches(compiled.as_text()).items():
        part = part_of(scope)
        kinds[kind] += times
        if kind == "kernel" and part != "collect":
            parts[part] += times
    memory = compiled.memory_analysis()
    outputs = memory.output_size_in_bytes - memory.alias_size_in_bytes
    return {
        "kernels_per_update": round(parts.total() / updates),
        "kernels_by_part": {part: count / updates for part, count in parts.most_common()},
        "host_transfers": kinds["host_transfer"],
        "has_decisions": kinds["decision"] > 0,
        "peak_bytes": memory.argument_size_in_bytes + outputs + memory.temp_size_in_bytes,
    }


def _learner(config: Config, spec: Any, placed: "Placement") -> tuple[Any, Any]:
    import jax

    from ifactor_jax.agents import prepared_shapes, state_shapes
    from ifactor_jax.data.replay_buffer import empty
    from ifactor_jax.training.schedule import replay_capacity

    agent, capacity = placed.agent(config, spec), replay_capacity(config, config.steps)
    prepared = prepared_shapes(agent, spec)
    buffer = jax.eval_shape(lambda: empty(spec, config.envs, capacity, 0, prepared))
    return state_shapes(agent), buffer


def _cells(row: Row) -> dict[str, str]:
    return {
        "name": row["name"],
        "kernels an update": f"{row['kernels_per_update']:,}",
        "host transfers": str(row["host_transfers"]),
        "reads flags back": "yes" if row["has_decisions"] else "no",
        "peak GB": f"{row['peak_bytes'] / 1e9:.2f}",
    }


if __name__ == "__main__":
    run_command(main)
