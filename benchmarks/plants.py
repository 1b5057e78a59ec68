"""Write the log of a simulated plant under random inputs, as a CSV file."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import signal

from ifactor_jax.cli import Argv, Parser, run_command
from ifactor_jax.common.files import writing
from ifactor_jax.errors import InputError

Step = Callable[[np.ndarray, np.ndarray], np.ndarray]  # (state, input) -> the next state
Random = np.random.Generator


class Log(NamedTuple):
    """One episode, in which actions[t] led to sensors[t]."""

    sensors: np.ndarray  # [N, D]
    actions: np.ndarray  # [N, A]
    names: str  # of the sensors and then the actions

    def write(self, path: Path) -> None:
        """A row has the action that was taken there, and a gap is blank."""
        rows = np.hstack([self.sensors[:-1], self.actions[1:]])
        lines = (",".join(f"{x:.8g}" for x in row).replace("nan", "") for row in rows)
        with writing(path):
            path.write_text("\n".join([self.names, *lines]) + "\n")


def held(random: Random, count: int, inputs: int, hold: float) -> np.ndarray:
    """[N, inputs] in [-1, 1]. Each is held for `hold` steps on average."""
    changes = np.cumsum(random.random((count, inputs)) < 1 / hold, 0)
    return np.take_along_axis(random.uniform(-1, 1, (count + 1, inputs)), changes, 0)


def simulated(step: Step, start: list[float], inputs: np.ndarray) -> np.ndarray:
    """[N, state]."""
    states = [np.array(start, float)]
    for now in inputs:
        states.append(step(states[-1], now))
    return np.stack(states[1:])


def integrated(slope: Callable[..., list[float]], seconds: float, parts: int = 4) -> Step:
    """The step of a differential equation, by the midpoint rule."""

    def step(state: np.ndarray, now: np.ndarray) -> np.ndarray:
        for _ in range(parts):
            middle = state + seconds / parts / 2 * np.array(slope(*state, *now))
            state = state + seconds / parts * np.array(slope(*middle, *now))
        return state

    return step


def measured(random: Random, sensors: np.ndarray, noise: float) -> np.ndarray:
    """With noise of that share of each sensor's std."""
    return random.normal(sensors, noise * sensors.std(0))


def delayed(inputs: np.ndarray, steps: int) -> np.ndarray:
    return inputs[np.maximum(np.arange(len(inputs)) - steps, 0)]


duffing_step = integrated(lambda x, v, u: [v, u - 0.4 * v - x - x**3], 0.25)


def duffing(random: Random, count: int) -> Log:
    """A mass on a hardening spring, of which only the position is seen."""
    force = 3 * held(random, count, 1, 4)
    return Log(
        measured(random, simulated(duffing_step, [0, 0], force)[:, :1], 0.005),
        force,
        "position,action_force",
    )


def _drain(level: float) -> float:
    return max(level, 0) ** 0.5


# Its two levels, in metres, under a pump that is open by 0 to 100%.
tanks_step = integrated(lambda a, b, u: [u / 50 - _drain(a), _drain(a) - _drain(b)], 0.3)


def tanks(random: Random, count: int) -> Log:
    """A pump fills a tank, which drains into another."""
    pump = 50 + 50 * held(random, count, 1, 25)
    return Log(
        measured(random, simulated(tanks_step, [1, 1], pump), 0.005),
        pump,
        "upper,lower,action_pump",
    )


def heater(random: Random, count: int) -> Log:
    """Linear, with a dead time of 20 steps, a drifting room, gaps, and a dial that does nothing."""
    dials = 50 + 10 * held(random, count, 2, 15)
    room = np.cumsum(random.normal(0, 0.02, count))
    warmth = signal.lfilter([0.05], [1, -0.9], delayed(dials[:, 0] - 50, 20))
    sensors = measured(random, np.stack([293 + room + warmth, 1e5 + 40 * room], 1), 0.01)
    gaps = signal.lfilter(np.ones(8), 1, random.random(sensors.shape) < 0.005, 0) > 0
    return Log(
        np.where(gaps, np.nan, sensors), dials, "temperature,pressure,action_heat,action_fan"
    )


def wiener_hammerstein(random: Random, count: int) -> Log:
    """A diode between two filters."""
    volts = held(random, count, 1, 2)
    inner = signal.lfilter(*signal.cheby1(3, 0.5, 0.25), volts, 0)
    outer = signal.lfilter(*signal.butter(3, 0.3), np.minimum(inner, 0.1 + 0.15 * inner), 0)
    return Log(measured(random, outer, 0.005), volts, "volts,action")


def reactor(random: Random, count: int) -> Log:
    """A stirred, exothermic tank. Its coolant arrives 6 steps late."""

    def slope(share: float, heat: float, coolant: float, flow: float) -> list[float]:
        rate = 7.2e10 * np.exp(-8750 / heat) * share
        return [
            flow * (1 - share) - rate,
            flow * (350 - heat) + 120 * rate + 2.1 * (coolant - heat),
        ]

    inputs = held(random, count, 2, 12) * (22, 0.4) + (312, 1)
    late = np.hstack([delayed(inputs[:, :1], 6), inputs[:, 1:]])
    states = simulated(integrated(slope, 0.1, 10), [0.7, 335], late)
    return Log(
        measured(random, states, 0.005), inputs, "share,temperature,action_coolant,action_flow"
    )


def pendulum(random: Random, count: int) -> Log:
    """A damped one, seen by its tip's place, which a strong motor turns over now and then."""
    torque = 0.9 * held(random, count, 1, 8)
    step = integrated(lambda angle, v, u: [v, u - 0.5 * v - np.sin(angle)], 0.3)
    angle = simulated(step, [0, 0], torque)[:, 0]
    return Log(
        measured(random, np.stack([np.sin(angle), np.cos(angle)], 1), 0.005),
        torque,
        "x,y,action_torque",
    )


def sticky_valve(random: Random, count: int) -> Log:
    """A valve with backlash and a squared opening, before a slow flow with its own noise."""
    demand = 0.5 + 0.5 * held(random, count, 1, 6)
    stem = simulated(lambda x, u: np.clip(x, u - 0.1, u + 0.1), [0.5], demand)
    flow = signal.lfilter([0.3], [1, -0.7], stem**2 + random.normal(0, 0.005, stem.shape), 0)
    return Log(measured(random, flow, 0.01), demand, "flow,action_valve")


def network(random: Random, count: int) -> Log:
    """Twenty noisy sensors of a linear system with 30 states and 4 inputs."""
    inputs, mixing = held(random, count, 4, 5), random.normal(size=(30, 30))
    mixing *= 0.95 / np.abs(np.linalg.eigvals(mixing)).max()
    pushes = inputs @ random.normal(size=(4, 30)) + random.normal(0, 0.2, (count, 30))
    states = simulated(lambda x, u: mixing @ x + u, [0] * 30, pushes)
    names = [f"sensor_{i}" for i in range(20)] + [f"action_{i}" for i in range(4)]
    return Log(measured(random, states[:, :20], 0.05), inputs, ",".join(names))


TUNING = (duffing, tanks, heater, network)
HELD_OUT = (wiener_hammerstein, reactor, pendulum, sticky_valve)
PLANTS = {x.__name__: x for x in (*TUNING, *HELD_OUT)}


def main(argv: Argv = None) -> None:
    parser = Parser("plants", __doc__)
    parser.add_argument("--plant", choices=PLANTS, default="tanks", help="[tanks]")
    parser.add_argument("--rows", type=int, default=10_000, help="[10000]")
    parser.add_argument("--out", type=Path, metavar="FILE", help="[PLANT.csv]")
    flags = parser.parse(argv)
    if flags.rows < 1:
        raise InputError(f"--rows must be at least 1, not {flags.rows}.")
    if (path := flags.out or Path(f"{flags.plant}.csv")).exists():
        raise InputError(f"{path} exists. Delete it, or give another --out.")
    PLANTS[flags.plant](np.random.default_rng(0), flags.rows + 1).write(path)
    print(f"The log is in {path}")


if __name__ == "__main__":
    run_command(main)
