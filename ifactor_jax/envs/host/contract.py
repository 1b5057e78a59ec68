"""What a Gymnasium environment must give, checked as it arrives."""

import re
import traceback
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
import numpy as np

from ...errors import ContractError

_FLOAT32_MAX = float(np.finfo(np.float32).max)
_OLD_RESET = "reset must take the keywords `seed` and `options`"
_OLD_STEP = (
    "step must give (observation, reward, terminated, truncated, info), not {}. The old Gym's "
    "`done` is terminated, unless a time limit ended the episode."
)
_ON_DEVICE = " A DeviceEnv needs --on_device. In Python, give train() the instance itself."
_ONE_ENVIRONMENT = " Give one environment, not a batch or several agents: --envs makes the copies."


def check_type(env: Any, task: object) -> None:
    """Refuses anything but one Gymnasium environment."""
    if isinstance(env, gymnasium.Env):
        return
    hint = " Shimmy wraps environments of other libraries, the old Gym too." * hasattr(env, "step")
    hint = _ONE_ENVIRONMENT if hasattr(env, "num_envs") else hint
    hint = _ON_DEVICE if hasattr(env, "for_evaluation") else hint
    raise ContractError(f"{task!r} must give a gymnasium.Env, not {type(env).__name__}.{hint}")


def reset(env: gymnasium.Env, **arguments: Any) -> tuple[Any, Mapping[str, Any]]:
    """The first observation, and the info."""
    result = _call(env.reset, **arguments)
    if not isinstance(result, tuple | list) or len(result) != 2 or not _is_info(result[1]):
        raise ContractError(f"reset must give (observation, info), not {_describe(result)}.")
    return result[0], result[1] or {}


def step(env: gymnasium.Env, action: Any) -> tuple[Any, float, bool, bool, Mapping[str, Any]]:
    """Gymnasium's five values. The observation is checked later, as it is packed."""
    result = _call(env.step, action)
    if not isinstance(result, tuple | list) or len(result) != 5:
        raise ContractError(_OLD_STEP.format(_describe(result)))
    observation, reward, terminated, truncated, info = result
    info = info if isinstance(info, Mapping) else {}  # training needs nothing in it
    endings = (flag("terminated", terminated), flag("truncated", truncated))
    return observation, _number("The reward", reward), *endings, info


def flag(name: str, value: Any) -> bool:
    """A truth value. None is false."""
    return value is not None and (value if isinstance(value, bool) else bool(_number(name, value)))


def numbers(name: str, value: Any) -> np.ndarray:
    """`value` as an array of real numbers that float32 can hold."""
    try:
        array = np.asarray(value)
        if array.dtype.hasobject and not isinstance(value, Mapping):
            array = np.reshape([float(x) for x in array.flat], array.shape)
    except (TypeError, ValueError, RuntimeError, OverflowError) as error:
        raise ContractError(f"{name} must be numbers, not {_describe(value)}: {error}") from error
    if array.dtype.kind not in "biuf":
        hint = _ONE_ENVIRONMENT * isinstance(value, Mapping)
        raise ContractError(f"{name} must be real numbers, not {_describe(value)}.{hint}")
    if array.dtype.kind == "f" and array.size and not float(np.abs(array).max()) <= _FLOAT32_MAX:
        index = np.argmin(np.abs(array, dtype=float) <= _FLOAT32_MAX)
        place = f" at entry {index}" * (array.size > 1)
        raise ContractError(f"{name} is not finite in float32: {array.flat[index]}{place}.")
    return array


def _number(name: str, value: Any) -> float:
    if isinstance(value, float) and abs(value) <= _FLOAT32_MAX:
        return float(value)
    if (array := numbers(name, value)).size != 1:
        raise ContractError(
            f"{name} must be one number, but has shape {array.shape}.{_ONE_ENVIRONMENT}"
        )
    return float(array.item())


def _call(method: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Names the faults that would surface among the frames of Gymnasium's wrappers."""
    try:
        return method(*arguments, **keywords)
    except Exception as error:
        if re.search(r"reset\(\) got an unexpected keyword argument '(seed|options)'", str(error)):
            raise ContractError(f"{_OLD_RESET}: {error}") from error
        if "expected 5, got 4" in str(error):
            raise ContractError(_OLD_STEP.format("4 values")) from error
        in_checker = "passive_env_checker" in traceback.extract_tb(error.__traceback__)[-1].filename
        if in_checker and isinstance(error, AssertionError | gymnasium.error.Error):
            raise ContractError(str(error)) from error
        raise


def _is_info(value: Any) -> bool:
    """Sloppy environments give None, or an empty list or text."""
    is_empty = value is None or (isinstance(value, list | tuple | str) and not value)
    return is_empty or isinstance(value, Mapping)


def _describe(value: Any) -> str:
    if isinstance(value, tuple | list):
        return f"{len(value)} values"
    if isinstance(value, np.ndarray):
        return f"an array {value.dtype} {value.shape}"
    return "None" if value is None else f"a {type(value).__name__}"
