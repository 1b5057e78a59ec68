"""Evaluation on held-out footage, for an environment that a user's own code makes."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

# Whatever plays our footage reads this, however deep it lies in the user's environment.
IS_HELD_OUT = ContextVar("is_held_out", default=False)


class HeldOut:
    """The `Env` that `make_env` gives, with `IS_HELD_OUT` set wherever an episode may begin."""

    def __init__(self, make_env: Callable[[], Any]) -> None:
        with _holding_out():
            self._make_env, self._env = make_env, make_env()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._env, name)

    def sibling(self) -> "HeldOut":
        return HeldOut(getattr(self._env, "sibling", self._make_env))

    def reset(self, seed: int) -> None:
        with _holding_out():
            self._env.reset(seed)

    def step(self, action: Any) -> Any:
        with _holding_out():
            return self._env.step(action)


@contextlib.contextmanager
def _holding_out() -> Iterator[None]:
    token = IS_HELD_OUT.set(True)
    try:
        yield
    finally:
        IS_HELD_OUT.reset(token)
