"""What the separators have found out, above all about each entry of a vector observation."""

from collections.abc import Sequence

from ..data.parts import Part, sensor_names
from ..method import Evidence, Sensor
from .states import Model

_WORDS = {True: "yes", False: "no", None: "undetermined"}


def evidence_of(model: Model) -> Evidence:
    """That of all its separators, as one."""
    found = [separator.evidence(model.params) for separator in model.world.separators]
    return Evidence(
        " ".join(x.summary for x in found).strip(),
        " ".join(x.caveat for x in found).strip(),
        [sensor for x in found for sensor in x.sensors],
    )


def sensor_row(sensor: Sensor) -> dict[str, str]:
    """Its line of a table, by heading."""
    share = "it never changed" if sensor.predicted is None else f"{sensor.predicted:z.0%}"
    return {
        "Sensor": str(sensor.entry),
        **({"Name": sensor.name} if sensor.name else {}),
        "Block": str(sensor.block),
        "Controllable": _WORDS[sensor.moved_by_action],
        "Reward-relevant": _WORDS[sensor.leads_to_reward],
        "Predicted from": ", ".join(map(str, sensor.parents)),
        "Change predicted": share,
        "Tells the reward": _WORDS[sensor.tells_reward],
    }


def named(sensors: Sequence[Sensor], parts: Sequence[Part]) -> list[Sensor]:
    """The rows with the names of an observation's `parts`. A lone array's would tell nothing."""
    names = sensor_names(parts)
    return [x._replace(name=names[x.entry]) if len(parts) > 1 else x for x in sensors]
