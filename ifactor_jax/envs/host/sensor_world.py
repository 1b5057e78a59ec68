"""Generated worlds of sensors, with a known factor for each of the four blocks."""

from typing import Any

import gymnasium
import numpy as np

from ...errors import InputError

FACTORS = ("body", "target", "machine", "weather")  # of blocks 1 to 4

_SIZE = 2  # coordinates of each stage of a factor
_ACTIONS = 3
_PARENTS = (1, None, 0, 1)  # the factor whose last stage drives each factor's first
_PUSH = (0.5, 0.0, 0.3, 0.0)  # how far an action moves each first stage
_NOISE = (0.05, 0.2, 0.3, 0.3)
_COUPLING, _SENSOR_NOISE = 0.1, 0.01
_STAGE_GAIN, _STAGE_NOISE = 1.3, 0.1  # of later stages, which then vary about as much as the first
_ACTION_COST = 0.1  # for the controller, beside the squared distance
_CURVES = (
    lambda x: x,
    lambda x: np.tanh(x / 1.5),
    lambda x: x + x**3 / 4,
    lambda x: np.exp(x / 2),
    lambda x: np.logaddexp(0, 2 * x) + x / 3,
)


class SensorWorld(gymnasium.Env):
    """Move a body to a wandering target, beside a machine that also obeys, and the weather.

    Each factor is a chain of stages. Actions and other factors reach only its first, and the reward
    reads only its last. Every sensor reads a random mixture of one stage's coordinates through a
    random curve, with its own scale, offset and noise. Their order is random too.

    Args:
        world: the seed of the dynamics and the sensors.
        sensors: how many read each stage.
        crossed: how many more read the body and the weather together.
        depth: each factor has from half this many to this many stages before its last.
        dead_time: one stage of each factor gets its inputs late, by half to all of these steps.
        redundant: how many more sensors read what another does. Every second is an exact copy in
            other units.

    Attributes:
        sensor_blocks: [D], each sensor's true block, from 1. A crossed one is in block 3, since
            the action moves it and the others already tell all that matters in it.
    """

    def __init__(
        self,
        world: int = 0,
        sensors: int = 3,
        crossed: int = 1,
        depth: int = 0,
        dead_time: int = 0,
        redundant: int = 0,
    ) -> None:
        _check_whole(2, sensors=sensors)
        _check_whole(0, world=world, crossed=crossed, redundant=redundant)
        _check_whole(0, depth=depth, dead_time=dead_time)
        generator = np.random.default_rng(world)
        self._plant = _Plant(generator, depth, dead_time)
        self._sensors = _Sensors(generator, self._plant, sensors, crossed, redundant)
        self.sensor_blocks = self._sensors.blocks
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, self.sensor_blocks.shape)
        self.action_space = gymnasium.spaces.Box(-1, 1, (_ACTIONS,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        state = 0.7 * self.np_random.standard_normal(self._plant.noise.shape)
        self._past = self._plant.resting_at(state)
        return self._sense()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        plant = self._plant
        self._past = plant.advance(self._past, np.clip(action, -1, 1))
        state = plant.state(self._past)
        state[:] = self.np_random.normal(state, plant.noise)
        observation, info = self._sense()
        return observation, -float(np.linalg.norm(plant.miss(self._past))), False, False, info

    def record(
        self,
        episodes: int,
        steps: int = 100,
        exploration: float = 0.0,
        feedback: float = 1.0,
        seed: int = 0,
    ) -> dict[str, np.ndarray]:
        """A log for `numpy.savez`, made by a regulator that sees the true state.

        Args:
            exploration: the std of the Gaussian noise on its actions, before they are clipped.
            feedback: multiplies its gains. At 0 the actions are noise alone.

        Returns:
            `observation`, `action`, `reward` and `latent`, [episodes, steps + 1, ...] each, and
            `block_sizes`.
        """
        _check_whole(1, episodes=episodes, steps=steps)
        if not exploration >= 0:
            raise InputError(f"exploration must be 0 or more, not {exploration!r}.")
        gains, generator = feedback * self._plant.regulator(), np.random.default_rng(seed)
        rows = []
        for _ in range(episodes):
            observation, info = self.reset(seed=int(generator.integers(2**32)))
            action, reward = np.zeros(_ACTIONS), 0.0
            for _ in range(steps + 1):
                rows.append((observation, action, reward, np.hstack([*info["factors"].values()])))
                action = generator.normal(gains @ self._past.ravel(), exploration).clip(-1, 1)
                observation, reward, *_, info = self.step(action)
        names = ("observation", "action", "reward", "latent")
        columns = (np.array(x, np.float32) for x in zip(*rows, strict=True))
        arrays = [x.reshape(episodes, steps + 1, *x.shape[1:]) for x in columns]
        sizes = _SIZE * np.bincount(self._plant.factor)
        return dict(zip(names, arrays, strict=True), block_sizes=sizes)

    def _sense(self) -> tuple[np.ndarray, dict[str, Any]]:
        state = self._plant.state(self._past)
        factors = {name: state[self._plant.factor == i].ravel() for i, name in enumerate(FACTORS)}
        return self._sensors.read(state, self.np_random), {"factors": factors}


class _Plant:
    """The dynamics of G stages. The first four begin the factors' chains.

    Its `past` [steps, 2 G + A] has the newest step first: the stages, then the action before them.

    Attributes:
        factor: [G], each stage's, from 0.
        last: each factor's last stage.
        noise: [G, 2], the std that a step adds.
    """

    def __init__(self, generator: np.random.Generator, depth: int, dead_time: int) -> None:
        own = [generator.uniform(0.85, 0.95) * _turn(generator.uniform(-0.2, 0.2)) for _ in FACTORS]
        coupling = list(_COUPLING * generator.standard_normal((len(FACTORS), _SIZE, _SIZE)))
        coupling[1] *= 0  # nothing drives the target
        pushes = np.linalg.qr(generator.standard_normal((len(FACTORS), _ACTIONS, _SIZE)))[0]

        layout = generator.spawn(1)[0]  # this leaves the numbers of a plain world as they are
        depths = layout.integers((depth + 1) // 2, depth + 1, len(FACTORS))
        firsts = np.arange(len(FACTORS))
        self.factor = np.concatenate([firsts, firsts.repeat(depths)])
        chains = [np.flatnonzero(self.factor == i) for i in firsts]
        self.last = [chain[-1] for chain in chains]
        self._parent, self._delay = np.zeros((2, len(self.factor)), int)
        for chain, parent in zip(chains, _PARENTS, strict=True):
            self._parent[chain] = [self.last[parent or 0], *chain[:-1]]
            at_first = len(chain) == 1 or (parent is not None and layout.random() < 0.5)
            late = chain[0] if at_first else layout.choice(chain[1:])
            self._delay[late] = layout.integers((dead_time + 1) // 2, dead_time + 1)
        for keep in layout.uniform(0.5, 0.75, later := depths.sum()):
            own.append(keep * _turn(layout.uniform(-0.1, 0.1)))
            coupling.append(_STAGE_GAIN * (1 - keep) * _turn(layout.uniform(-np.pi, np.pi)))

        self._own, self._coupling = np.stack(own), np.stack(coupling)
        self._pushes = np.zeros((len(own), _SIZE, _ACTIONS))
        self._pushes[firsts] = np.reshape(_PUSH, (-1, 1, 1)) * pushes.swapaxes(1, 2)
        self.noise = np.outer([*_NOISE, *[_STAGE_NOISE] * later], np.ones(_SIZE))

    def resting_at(self, state: np.ndarray) -> np.ndarray:
        """A past in which the stages [G, 2] stood still, and no action was taken."""
        return np.tile(np.append(state, np.zeros(_ACTIONS)), (self._delay.max() + 1, 1))

    def state(self, past: np.ndarray) -> np.ndarray:
        """A view of the stages [G, 2] now."""
        return past[0, :-_ACTIONS].reshape(-1, _SIZE)

    def miss(self, past: np.ndarray) -> np.ndarray:
        """[2]: from the target to the body."""
        body, target = self.state(past)[self.last[:2]]
        return body - target

    def advance(self, past: np.ndarray, action: np.ndarray) -> np.ndarray:
        """The past one step later, before the noise."""
        drivers = past[:, :-_ACTIONS].reshape(len(past), -1, _SIZE)[self._delay, self._parent]
        actions = np.vstack([action, past[:, -_ACTIONS:]])[self._delay]
        mean = np.einsum("gij,gj->gi", self._own, self.state(past))
        mean += np.einsum("gij,gj->gi", self._coupling, np.tanh(drivers))
        mean += np.einsum("gia,ga->gi", self._pushes, actions)
        return np.vstack([np.append(mean, action), past[:-1]])

    def regulator(self) -> np.ndarray:
        """[A, the size of a past]: the gains of an LQR, for the dynamics near zero."""
        rest, small = self.resting_at(0 * self.noise), 1e-6
        units = np.eye(rest.size).reshape(-1, *rest.shape)
        a = np.stack([self.advance(small * x, np.zeros(_ACTIONS)).ravel() for x in units], 1)
        a /= small
        b = np.stack([self.advance(rest, x).ravel() for x in np.eye(_ACTIONS)], 1)
        miss = np.stack([self.miss(x) for x in units])
        cost = miss @ miss.T
        for _ in range(50):  # the steps that it looks ahead
            gains = -np.linalg.solve(
                _ACTION_COST * np.eye(_ACTIONS) + b.T @ cost @ b, b.T @ cost @ a
            )
            cost = miss @ miss.T + a.T @ cost @ (a + b @ gains)
        return gains


class _Sensors:
    """What reads a plant's stages. `SensorWorld` describes the counts."""

    def __init__(
        self, generator: np.random.Generator, plant: _Plant, each: int, crossed: int, redundant: int
    ) -> None:
        stages = len(plant.factor)
        # The directions that read one stage are spread out, so that together they tell all of it.
        spread = np.pi * (np.arange(each) + generator.uniform(0, 0.4, (stages, each)))
        angles = spread / each + generator.uniform(0, 2 * np.pi, (stages, 1))
        directions = np.stack([np.cos(angles), np.sin(angles)], -1)
        pure = np.einsum("fg,fsc->fsgc", np.eye(stages), directions).reshape(-1, stages, _SIZE)
        mixed = generator.standard_normal((crossed, stages, _SIZE)) / 2
        mixed[:, ~np.isin(range(stages), [plant.last[0], plant.last[3]])] = 0
        mixing = np.concatenate([pure, mixed])
        blocks = np.concatenate([1 + plant.factor.repeat(each), np.full(crossed, 3)])

        reads = np.append(np.arange(len(blocks)), generator.integers(len(pure), size=redundant))
        copies = np.arange(len(reads))
        copies[len(blocks) :: 2] = reads[len(blocks) :: 2]
        order = generator.permutation(len(reads))
        self._mixing = mixing[reads[order]].reshape(len(order), -1)
        self.blocks, self._copies = blocks[reads[order]], order.argsort()[copies[order]]
        self._curves = [_CURVES[i] for i in generator.integers(len(_CURVES), size=len(order))]
        self._scales = 10 ** generator.uniform(-3, 4, len(order))
        self._offsets = generator.uniform(-10, 10, len(order))

    def read(self, state: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """The stages [G, 2] -> the readings [D]."""
        mixed = generator.normal(self._mixing @ state.ravel(), _SENSOR_NOISE)
        readings = np.array([curve(x) for curve, x in zip(self._curves, mixed, strict=True)])
        return (self._scales * (readings[self._copies] + self._offsets)).astype(np.float32)


def _check_whole(least: int, **values: Any) -> None:
    for name, value in values.items():
        if not isinstance(value, int | np.integer) or value < least:
            raise InputError(f"{name} must be a whole number of {least} or more: {value!r}")


def _turn(angle: float) -> np.ndarray:
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
