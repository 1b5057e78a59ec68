"""The sensor gate: each sensor goes to the block that the graph of sensor_graph.py gives it."""

import jax
import numpy as np

from ..common.optimisation import STATISTICS
from ..method import Evidence, Forward, Losses, ModelSpec, Sensor, SortedVector, WholeVector
from ..records import Params
from .sensor_graph import SETTLED, SensorGate


class GatedVector(SortedVector):
    """It adds the statistic `sensor_gate`."""

    def init(self, keys: jax.Array, x: jax.Array, features: jax.Array) -> Params:
        key = jax.random.split(keys[1], 1 + self.views)[0]
        gate = SensorGate.open(key, self.size, self.spec.env.action_size)
        return super().init(keys, x, features) | {STATISTICS: {"sensor_gate": gate}}

    def blocks(self, params: Params) -> jax.Array:
        return _gate(params).blocks

    def losses(self, forward: Forward) -> Losses:
        with jax.named_scope("separate"):
            batch, key = jax.lax.stop_gradient(forward.batch), jax.random.fold_in(forward.key, 1)
            gate = _gate(forward.params).update(batch, key, forward.updates, self.beside_image)
        sizes = self.masks(forward.params).sum(-1, dtype=float)
        metrics = {f"gate/sensors_of_block_{i}": size for i, size in enumerate(sizes, 1)}
        return Losses(super().losses(forward).terms, metrics, {"sensor_gate": gate})

    def evidence(self, params: Params) -> Evidence:
        gate = _gate(params)
        inputs = np.asarray(gate.inputs)
        sensors = [
            Sensor(
                entry=entry,
                block=block + 1,
                moved_by_action=block in (0, 2),
                parents=np.flatnonzero(inputs[entry, :-1]).tolist(),
                predicted=1 - float(gate.error[entry]) if gate.varies[entry] else None,
                tells_reward=bool(inputs[self.size :, entry].any()),
            )
            for entry, block in enumerate(gate.blocks.tolist())
        ]
        return Evidence(caveat=self._caveat(gate.updates, sensors), sensors=sensors)

    def _caveat(self, updates: int, sensors: list[Sensor]) -> str:
        if updates < SETTLED:
            return (
                f"After {updates:,} updates the sensors are not yet sorted: that takes {SETTLED:,}."
            )
        if self.beside_image:
            return "Beside an image every sensor stays in block 1 or 2, whether it matters or not."
        if not any(sensor.tells_reward for sensor in sensors):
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


def _gate(params: Params) -> SensorGate:
    return params[STATISTICS]["sensor_gate"]
