"""Writes the log of a generated world, for the table of sensors: sensor_worlds.py WORLD FILE."""

import sys

import numpy as np

from ifactor_jax.envs.host.sensor_world import SensorWorld

if __name__ == "__main__":
    number, file = int(sys.argv[1]), sys.argv[2]
    world = SensorWorld(number, depth=4, dead_time=5, redundant=6)
    feedback, exploration = (1.0, 0.2) if number % 2 else (0.0, 0.6)
    np.savez(file, allow_pickle=False, **world.record(200, 100, exploration, feedback))
