"""Our own layout: an .npz file of episodes, or a folder of such files."""

import functools
from collections.abc import Iterator
from pathlib import Path

from ...common.console import logger
from ...errors import InputError
from ..archive import files_of, read_arrays, read_headers
from .base import OBSERVATION_KEYS, Format, StoredEpisodes


class NpzFormat(Format):
    """A folder's files are read in the order of their names, with numbers compared by value."""

    def matches(self, path: Path) -> bool:
        """It is registered last, and its messages explain what any other path lacks."""
        return True

    def episodes(self, path: Path) -> Iterator[StoredEpisodes]:
        found = False
        for file in npz_files(path):
            headers = {} if file.is_dir() else read_headers(file)
            if file == path or holds_episodes(file):
                found = True
                yield StoredEpisodes(file, headers, functools.partial(read_arrays, file))
            else:
                logger.info(
                    f"Skipping {file}, which holds only: {', '.join(headers) or 'nothing'}."
                )
        if not found:
            raise InputError(
                f"{path} holds no dataset that is known: no .npz file with observation and action, "
                "and none of Minari, D4RL, robomimic, LeRobot, DreamerV3, DrQ-v2, V-D4RL, CSV or "
                "Parquet."
            )


def holds_episodes(file: Path) -> bool:
    """Whether a file was meant to. One with neither observations nor actions is someone else's."""
    return file.is_file() and bool(read_headers(file).keys() & {"action", *OBSERVATION_KEYS})


def npz_files(path: Path) -> list[Path]:
    """The .npz files in a folder, in order, or else the path itself."""
    return files_of(path, ".npz") if path.is_dir() else [path]
