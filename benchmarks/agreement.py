"""Check that this device's update agrees with the CPU's in float32."""

import functools
from concurrent.futures import ThreadPoolExecutor

import jax

from ifactor_jax.agents import Agent, init_state, make_agent, update
from ifactor_jax.cli import Argv, Parser, run_command
from ifactor_jax.devices import machine, placement
from ifactor_jax.errors import RunError

from . import report
from .data import cheetah_spec, random_batch

_SMALL_BATCH = {"train.batch": 4, "train.length": 8, "policy.starts": 0}
_RELATIVE, _ABSOLUTE = 0.05, 0.02  # what bfloat16's rounding may change


def main(argv: Argv = None) -> None:
    parser = Parser("agreement", __doc__)
    parser.add_settings()
    config = report.chosen_config(parser.parse(argv), **_SMALL_BATCH)
    spec, placed = cheetah_spec(config), placement.place(config)
    inputs = jax.device_get(init_state(make_agent(config, spec), 0)), random_batch(config, spec)

    def metrics(device: jax.Device, agent: Agent) -> dict[str, float]:
        step = jax.jit(functools.partial(update, agent))
        return {name: float(x) for name, x in step(*jax.device_put(inputs, device))[1].items()}

    with ThreadPoolExecutor(2) as threads:  # the two compile at once
        devices = (jax.local_devices()[0], machine.host_device())
        agents = (placed.agent(config, spec), make_agent(config, spec))
        ours, expected = threads.map(metrics, devices, agents)
    here = f"{machine.describe_device()}, {placed.precision}"
    report.print_table(
        [{"metric": k, here: f"{x:.5g}", "CPU": f"{expected[k]:.5g}"} for k, x in ours.items()]
    )
    if differing := disagreements(ours, expected):
        raise RunError(f"This device and the CPU disagree on {', '.join(differing)}.")


def disagreements(ours: dict[str, float], expected: dict[str, float]) -> list[str]:
    def agrees(name: str) -> bool:
        return abs(ours[name] - expected[name]) <= _ABSOLUTE + _RELATIVE * abs(expected[name])

    return [name for name in expected if not agrees(name)]


if __name__ == "__main__":
    run_command(main)
