"""One of dm_control's own models, simulated by MJX."""

import contextlib
import copy
import dataclasses
import io
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from ....records import Array

# MJX prints that it lacks its other backend, Warp, which is not used here.
with contextlib.redirect_stdout(io.StringIO()):
    from mujoco import mjx

_DIVERGED = 1e10  # MuJoCo's own limit on a position or a speed
# MJX takes every turn of its line search, needed or not. With the models' own 50, it agrees with
# MuJoCo no better.
_LINE_SEARCH_TURNS = 4
# In a batch of 64, the slowest of the Control Suite's steps converges in 2 to 6 turns.
_SOLVER_TURNS = 6
_MOVING = ("qpos", "qvel", "act", "qacc_warmstart")  # the fields of `Body` that a step changes


class Body(NamedTuple):
    """All that a step carries to the next. Checkpoints store these fields by name."""

    qpos: Array
    qvel: Array
    act: Array  # the actuators' own states
    qacc_warmstart: Array
    geom_pos: Array  # the model's, since a reset may move a target
    site_pos: Array

    @classmethod
    def of(cls, physics: Any) -> "Body":
        """The present state of dm_control's `Physics`."""
        moving = [getattr(physics.data, name) for name in _MOVING]
        placed = [physics.model.geom_pos, physics.model.site_pos]
        return cls(*(np.array(part, np.float32) for part in moving + placed))

    def has_diverged(self) -> jax.Array:
        """[] bool. A NaN counts."""
        return ~jnp.all(jnp.abs(jnp.concatenate([self.qpos, self.qvel])) < _DIVERGED)


@dataclasses.dataclass(frozen=True)
class _FixedTurns:
    """Stands for `opt.iterations`, so that the solver's loop has a length that XLA knows.

    MJX has no option for that, and goes on while `~((taken >= iterations) | converged)`. A GPU
    would wait at every turn for the host to read that flag. With this it is `taken < turns`.
    """

    turns: int
    taken: Array = 0

    def __le__(self, taken: jax.Array) -> "_FixedTurns":
        return _FixedTurns(self.turns, taken)

    def __or__(self, converged: jax.Array) -> "_FixedTurns":
        return self

    def __invert__(self) -> jax.Array:
        return self.taken < self.turns


class Physics:
    """Pure functions of one environment's `Body`, with the model's kind of solver and time step."""

    def __init__(self, model: Any, substeps: int) -> None:
        model = copy.copy(model)
        model.opt.enableflags = 0  # some models ask for their energy, which MJX refuses
        model.opt.ls_iterations = _LINE_SEARCH_TURNS
        fixed = {"opt.iterations": _FixedTurns(_SOLVER_TURNS)}
        self._model, self._blank = mjx.put_model(model).tree_replace(fixed), mjx.make_data(model)
        self._substeps = substeps

    def step(self, body: Body, control: jax.Array) -> tuple[Body, jax.Array]:
        """One env step, and the `sensordata` of its last substep."""

        def substep(_: int, before: tuple[Body, jax.Array]) -> tuple[Body, jax.Array]:
            data = mjx.step(self._model, self._data(before[0]).replace(ctrl=control))
            return body._replace(**{name: getattr(data, name) for name in _MOVING}), data.sensordata

        with jax.default_matmul_precision("highest"):
            return jax.lax.fori_loop(0, self._substeps, substep, (body, self._blank.sensordata))

    def measure(self, body: Body, felt: Array = None) -> Any:
        """MJX's `Data`, with the poses and speeds of `body`. Those after `mjx.step` are stale.

        Sensors of touch, force and acceleration keep what the last step `felt`, as in dm_control.
        """
        model = self._model.replace(geom_pos=body.geom_pos, site_pos=body.site_pos)
        data = self._data(body) if felt is None else self._data(body).replace(sensordata=felt)
        with jax.default_matmul_precision("highest"):
            for stage in (mjx.kinematics, mjx.com_pos, mjx.camlight, mjx.com_vel, mjx.sensor_vel):
                data = stage(model, data)
        return data

    def _data(self, body: Body) -> Any:
        return self._blank.replace(**{name: getattr(body, name) for name in _MOVING})
