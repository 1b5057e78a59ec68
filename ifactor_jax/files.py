"""Writing files so that a crash leaves the old one or the new one, and where caches go."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

PARTIAL = ".partial"


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    partial = path.with_name(f"{path.name}.{os.getpid()}{PARTIAL}")  # runs share a cache
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ifactor-jax"


def write_json(path: Path, values: Any) -> None:
    with replacing(path) as file:
        file.write(json.dumps(values, indent=2).encode() + b"\n")
