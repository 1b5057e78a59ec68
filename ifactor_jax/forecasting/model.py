"""A fitted forecaster as pure functions, in the units of the steps that it was fitted on."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from .dynamics import Dynamics, Past, pushed
from .series import Scale, Series


class Seen(NamedTuple):
    """What a forecaster remembers of an episode."""

    past: Past
    is_unread: Any  # [D]: 1 for a sensor that has had nothing but gaps


class Forecaster(NamedTuple):
    """Stored files have these fields by name."""

    dynamics: Dynamics
    sensors: Scale
    actions: Scale
    errors: Any  # [H, M, D]: of M forecasts of held-out steps, in standard units

    def standard(self, series: Series) -> Series:
        """`series` in the units of its dynamics."""
        return series.standard(self.sensors, self.actions)

    def initial(self) -> Seen:
        """That before an episode."""
        past = Past(jnp.zeros(len(self.dynamics.root), "f4"), jnp.zeros((), "f4"))
        return Seen(past, jnp.ones_like(self.sensors.mean))

    @jax.jit
    def observe(self, seen: Seen, sensors: jax.Array, actions: jax.Array) -> tuple[Seen, jax.Array]:
        """That after steps [T, ...], and the sensors, with a forecast in place of each NaN.

        As in `Series`, a sensor has its mean until it is read, which then holds from the start.
        """

        def step(seen: Seen, now: tuple[jax.Array, ...]) -> tuple[Seen, jax.Array]:
            (past, was_unread), (is_gap, sensors, action) = seen, now
            with jax.default_matmul_precision("highest"):
                guess = self.dynamics.next(self.dynamics.whole(past), action)
            sensors = jnp.where(is_gap, guess * (1 - was_unread), sensors)
            first, fresh = (
                jnp.resize(jnp.append(x, jnp.zeros_like(action)), past.numbers.shape)
                for x in (sensors, was_unread)
            )
            past = past._replace(numbers=jnp.where(fresh, first, past.numbers))
            return Seen(_later(past, action, sensors), was_unread * is_gap), sensors

        is_gap = jnp.isnan(sensors)
        read = self.sensors.standard(jnp.where(is_gap, 0, sensors))
        seen, guesses = jax.lax.scan(step, seen, (is_gap, read, self.actions.standard(actions)))
        return seen, jnp.where(is_gap, self.sensors.mean + self.sensors.std * guesses, sensors)

    @jax.jit
    def imagine(
        self, seen: Seen, actions: jax.Array, key: jax.Array | None = None
    ) -> tuple[Seen, jax.Array]:
        """That [H, ...] and the sensors [H, D] after each of the actions [H, A].

        A sample is the forecast plus or minus all the errors of one held-out forecast. Where those
        end, a new forecast starts from the sample.
        """
        steps, (longest, count, _) = jnp.arange(len(actions)), self.errors.shape
        errors = jnp.zeros((len(actions), 1), "f4")
        if key is not None:
            draws = jax.random.randint(key, (-(-len(actions) // longest),), 0, 2 * count)
            draws = draws[steps // longest]
            errors = self.errors[steps % longest, draws // 2] * (1 - 2 * (draws[:, None] % 2))

        def step(carry: tuple[jax.Array, Past], now: tuple[jax.Array, ...]) -> tuple[Any, Any]:
            (numbers, past), (action, error, restarts) = carry, now
            numbers = jnp.where(restarts, past.numbers, numbers)
            forecast = self.dynamics.next(numbers, action)
            past = _later(past, action, forecast + error)
            return (pushed(numbers, action, forecast), past), (past, forecast + error)

        with jax.default_matmul_precision("highest"):
            numbers = self.dynamics.whole(seen.past)
            start = (numbers, Past(numbers, jnp.full((), len(numbers), "f4")))
            inputs = (self.actions.standard(actions), errors, steps % longest == 0)
            pasts, sensors = jax.lax.scan(step, start, inputs)[1]
        return Seen(pasts, jnp.zeros_like(sensors)), self.sensors.mean + self.sensors.std * sensors


def _later(past: Past, action: jax.Array, sensors: jax.Array) -> Past:
    """No action led to an episode's first sensors."""
    known = past.known + len(sensors) + len(action) * (past.known > 0)
    return Past(pushed(past.numbers, action, sensors), jnp.minimum(known, len(past.numbers)))
