"""What the sensor gate has found out about each entry of a vector observation."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..data.parts import Part
from ..models.gates.sensors import SETTLED
from ..models.observation.gated_vector import sensor_gate
from .states import Model


class Sensor(NamedTuple):
    """One entry of the vector. Entries are counted from 0, and blocks from 1."""

    entry: int
    block: int
    moved_by_action: bool
    parents: list[int]  # the entries from which its next change is predicted
    predicted: float | None  # that change's share, on held-out steps; None if it never changed
    tells_reward: bool  # the reward, termination or the return is predicted from it directly
    name: str = ""  # its column or key, where the run has one

    def row(self) -> dict[str, str]:
        """Its line of a table, by heading."""
        inputs = ["the action"] * self.moved_by_action + list(map(str, self.parents))
        share = "it never changed" if self.predicted is None else f"{self.predicted:z.0%}"
        return {
            "Sensor": str(self.entry),
            **({"Name": self.name} if self.name else {}),
            "Block": str(self.block),
            "Predicted from": ", ".join(inputs) or "nothing",
            "Change predicted": share,
            "Tells the reward": "yes" if self.tells_reward else "no",
        }


def sensor_table(model: Model) -> list[Sensor]:
    """A row for each entry of the vector, or none if the model does not sort its sensors."""
    if not model.world.spec.gates_sensors:
        return []
    gate = sensor_gate(model.params)
    inputs, count = np.asarray(gate.inputs), len(gate.blocks)
    return [
        Sensor(
            entry=entry,
            block=int(gate.blocks[entry]) + 1,
            moved_by_action=int(gate.blocks[entry]) in (0, 2),
            parents=np.flatnonzero(inputs[entry, :-1]).tolist(),
            predicted=1 - float(gate.error[entry]) if gate.varies[entry] else None,
            tells_reward=bool(inputs[count:, entry].any()),
        )
        for entry in range(count)
    ]


def named(sensors: Sequence[Sensor], parts: Sequence[Part]) -> list[Sensor]:
    """The rows with the names of an observation's `parts`. A lone array's would tell nothing."""
    names = [
        part.name if part.size == 1 else f"{part.name}[{index}]"
        for part in parts
        if not part.cameras
        for index in range(part.size)
    ]
    return [x._replace(name=names[x.entry]) if len(parts) > 1 else x for x in sensors]


def sensor_caveat(model: Model) -> str:
    """Why the table is missing or must not be taken at its word, or else ""."""
    spec = model.world.spec
    if not spec.gates_sensors:
        vector = spec.env.observation.get("vector")
        return spec.config.too_many_sensors(vector.shape[0]) if vector else ""
    if (updates := sensor_gate(model.params).updates) < SETTLED:
        return f"After {updates:,} updates the sensors are not yet sorted: that takes {SETTLED:,}."
    if "image" in spec.env.observation:
        return "Beside an image every sensor stays in block 1 or 2, whether it matters or not."
    if not any(sensor.tells_reward for sensor in sensor_table(model)):
        return "No sensor tells the reward, if there is one, so all stay in blocks 1 and 2."
    return ""
