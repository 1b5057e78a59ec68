"""The sensor gate: each sensor goes to the block that the latest sorting of the replay gives it."""

import jax
import jax.numpy as jnp
import numpy as np

from ..common.optimisation import STATISTICS
from ..method import Evidence, Forward, Losses, ModelSpec, Sensor, SortedVector, Term, WholeVector
from ..records import Params, Transition
from .sorting import MIN_STEPS, NO, UNDETERMINED, YES, Log, Sorting, sort

_VERDICTS = {YES: True, NO: False, UNDETERMINED: None}
_UNDETERMINED_WEIGHT, _ASIDE_WEIGHT = 8, 32  # the most that all such sensors have together


class GatedVector(SortedVector):
    """It adds the statistic `sensors`, a `Sorting`."""

    reviews = True

    def init(self, keys: jax.Array, x: jax.Array, features: jax.Array) -> Params:
        unknown = jax.tree.map(jnp.asarray, Sorting.unknown(self.size))
        return super().init(keys, x, features) | {STATISTICS: {"sensors": unknown}}

    def blocks(self, params: Params) -> jax.Array:
        return jnp.asarray(_sorting(params).blocks)

    def embed(self, params: Params, x: jax.Array) -> jax.Array:
        found = _sorting(params)
        return super().embed(params, x * jnp.where(found.blocks < 2, _weights(found), 1) ** 0.5)

    def losses(self, forward: Forward) -> Losses:
        decoded = self.decode(forward.params, forward.features)
        errors = jnp.square(decoded - forward.batch.steps.observation["vector"]).mean((0, 1))
        error = jnp.sum(errors * _weights(_sorting(forward.params)))
        sizes = self.masks(forward.params).sum(-1, dtype=float)
        metrics = {f"gate/sensors_of_block_{i}": size for i, size in enumerate(sizes, 1)}
        return Losses({"vector": Term(error / 2, self.spec.config.vector_weight)}, metrics)

    def review(self, params: Params, steps: Transition) -> Params:
        # Beside an image a sensor may matter only together with it, as a goal does. Without
        # outcomes, none is set aside.
        outcomes = np.stack([steps.reward, steps.is_terminal], 1) * (not self.beside_image)
        log = Log(steps.observation["vector"], steps.action, outcomes, steps.is_first)
        return {STATISTICS: {"sensors": sort(log, _sorting(params))}}

    def evidence(self, params: Params) -> Evidence:
        found = jax.device_get(_sorting(params))
        sensors = [
            Sensor(
                entry=entry,
                block=block + 1,
                moved_by_action=_VERDICTS[found.controllable[entry]],
                leads_to_reward=_VERDICTS[found.relevant[entry]],
                parents=np.flatnonzero(found.parents[entry]).tolist(),
                predicted=float(found.predicted[entry]) if found.varies[entry] else None,
                tells_reward=bool(found.tells_outcome[entry]),
            )
            for entry, block in enumerate(found.blocks.tolist())
        ]
        return Evidence(caveat=self._caveat(found), sensors=sensors)

    def _caveat(self, found: Sorting) -> str:
        if not (found.steps or found.relevant.any() or found.controllable.any()):
            return f"The sensors are not yet sorted: that takes {MIN_STEPS} steps of data."
        if self.beside_image:
            return "Beside an image every sensor stays in block 1 or 2, whether it matters or not."
        if not found.tells_outcome.any():
            return "No sensor tells the reward, if there is one, so all stay in blocks 1 and 2."
        return ""


class TooLong(WholeVector):
    """A vector that the gate leaves unsorted, since its cost grows with the square."""

    def evidence(self, params: Params) -> Evidence:
        return Evidence(caveat=self.spec.config.too_many_sensors(self.size))


def make(spec: ModelSpec) -> WholeVector:
    vector = spec.env.observation.get("vector")
    is_too_long = vector and spec.config.too_many_sensors(vector.shape[0])
    return TooLong(spec) if is_too_long else GatedVector(spec)


def _weights(found: Sorting) -> jax.Array:
    """[D]: once some sensors are known to matter, no crowd of others may outweigh them."""
    aside = found.blocks >= 2
    undetermined = ~found.is_tied & ~aside & found.is_tied.any()
    shares = [
        jnp.where(crowd, most / jnp.maximum(crowd.sum(), most), 1)
        for crowd, most in ((undetermined, _UNDETERMINED_WEIGHT), (aside, _ASIDE_WEIGHT))
    ]
    return jnp.minimum(*shares)


def _sorting(params: Params) -> Sorting:
    return params[STATISTICS]["sensors"]
