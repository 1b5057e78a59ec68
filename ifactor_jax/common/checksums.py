"""Telling whether arrays are still the same."""

import zlib
from typing import Any

import jax
import numpy as np


def checksum(arrays: Any, crc: int = 0) -> int:
    """The CRC-32 of a pytree's bytes, after those that gave `crc`."""
    for array in jax.tree.leaves(arrays):
        crc = zlib.crc32(np.ascontiguousarray(array).data, crc)
    return crc
