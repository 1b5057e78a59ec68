"""V-D4RL, and DreamerV2's replay: an .npz file for each episode, in our time convention."""

import functools
from collections.abc import Iterator
from pathlib import Path

from ..archive import read_arrays, read_headers
from .base import OBSERVATION_KEYS, Format, Keys, StoredEpisodes
from .npz import npz_files


class VD4RLFormat(Format):
    """Only the image is read, unless the user names the states that some files have too."""

    def matches(self, path: Path) -> bool:
        files = npz_files(path)
        if not files or files[0].suffix.lower() != ".npz" or files[0].is_dir():
            return False
        names = read_headers(files[0]).keys()
        return {"image", "action"} <= names and not names & set(OBSERVATION_KEYS)

    def episodes(self, path: Path) -> Iterator[StoredEpisodes]:
        keys = Keys(("image",), ("action",), "reward")
        for file in npz_files(path):
            read = functools.partial(read_arrays, file)
            yield StoredEpisodes(file, read_headers(file), read, keys=keys)
