"""All randomness derives from (seed, purpose, counters), so a run stores no generator state."""

import enum

import numpy as np


class Purpose(enum.IntEnum):
    """What a key is for. Stored runs depend on these numbers."""

    INIT = 0
    UPDATE = 1
    SAMPLE = 2
    ACT = 3
    EPISODE = 4
    PREFILL = 5
    EVAL_ACT = 6
    EVAL_EPISODE = 7
    REPORT = 8
    ANALYSIS = 9


def derive(seed: int, purpose: Purpose, *counters: int) -> int:
    """An independent 32-bit seed."""
    sequence = np.random.SeedSequence(seed, spawn_key=(int(purpose), *counters))
    return int(sequence.generate_state(1)[0])
