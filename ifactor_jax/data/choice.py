"""Which of the stored arrays are read as what."""

from collections.abc import Mapping, Sequence

from ..errors import InputError, suggest
from .formats.base import Keys, StoredEpisodes, our_keys
from .formats.rows.roles import by_number

_MAX_LISTED = 40  # names in a message


def choose(stored: StoredEpisodes, given: Keys, like: Keys) -> Keys:
    """Those that are `given`, and else the format's. `like` comes first, where its names fit."""
    held, usual = stored.arrays, stored.keys or our_keys(stored.arrays)
    if stored.may_be_aligned and not given.as_released:
        usual = Keys(by_number(usual.observation), by_number(usual.action), usual.reward)
    seen = _find(stored, _if_held(like.observation, held) or given.observation)
    action = _find(stored, _if_held(like.action, held) or given.action)
    action = action or tuple(name for name in usual.action if name not in seen)
    reward = usual.reward if usual.reward in held and usual.reward not in seen else ""
    reward = _find(stored, [given.reward])[0] if given.reward else reward
    seen = seen or tuple(name for name in usual.observation if name not in (*action, reward))
    if unnamed := [x for x, y in (("observation", seen), ("action", action)) if not y]:
        flags = " and ".join(f"--{role}_keys" for role in unnamed)
        raise _refusal(stored, f"its columns' roles are unclear, so give {flags}.")
    if missing := [name for name in (*seen, *action) if name not in held]:
        raise _refusal(stored, f"it has no {' and no '.join(missing)}.")
    if twice := [x for x in (*seen, *action) if (*seen, *action, reward).count(x) > 1]:
        raise InputError(f"{stored.path}: {twice[0]} is named twice among the keys.")
    if lost := [name for name in seen if name in stored.missing]:
        rest = ",".join(name for name in seen if name not in lost)
        way_out = f" To go on without it, give --observation_keys={rest}" if rest else ""
        raise InputError(f"{stored.path}: {lost[0]}: {stored.missing[lost[0]]}.{way_out}")
    return given._replace(observation=seen, action=action, reward=reward)


def _if_held(names: tuple[str, ...], held: Mapping[str, object]) -> tuple[str, ...]:
    """Data with none of these names have their own. Data with some of them need all."""
    lower = {name.lower() for name in held}
    return names if any(name.lower() in lower for name in names) else ()


def _find(stored: StoredEpisodes, names: Sequence[str]) -> tuple[str, ...]:
    """Each is an array's name, the last parts of one, or a column's number from 0."""
    known, found = list(stored.arrays), []
    for name in names:
        fitting = [name] * (name in stored.arrays) or [
            x
            for x in known
            if x.lower().endswith((f".{name.lower()}", f"/{name.lower()}"))
            or x.lower().partition("#")[0] == name.lower()
        ]
        if len(fitting) > 1:  # next.x is no rival of observation.x
            fitting = [x for x in fitting if not x.lower().startswith("next")] or fitting
        if not fitting and name.isdecimal() and int(name) < len(known):
            fitting = [known[int(name)]]
        if len(fitting) > 1:
            options = " or ".join(fitting)
            raise InputError(f"{stored.path}: {name} is ambiguous. It may be {options}.")
        if not fitting:
            raise _refusal(stored, f"it has no {name}.{suggest(name, known)}")
        found += fitting
    return tuple(found)


def _refusal(stored: StoredEpisodes, cause: str) -> InputError:
    names = list(stored.arrays)
    listed = ", ".join(names[:_MAX_LISTED]) + ", ..." * (len(names) > _MAX_LISTED)
    return InputError(f"{stored.path}: {cause} It holds: {listed or 'nothing'}.")
