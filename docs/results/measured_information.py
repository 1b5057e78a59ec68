"""Prints `mutual_information` beside the truth, on 4,000 rows of each case."""

import numpy as np

from ifactor_jax.objectives import mutual_information

random, ROWS = np.random.default_rng(1), 4000

for size in (1, 3, 10):
    for nats in (0, 0.5, 1, 3):
        x, noise = random.normal(size=(2, ROWS, size))
        y = x * np.sqrt(np.expm1(2 * nats / size)) + noise
        found = mutual_information(1e6 + np.sinh(x), y**3)
        print(f"Warped Gaussians in {size} dimensions, of {nats} nats: {found:.3f}")

for size in (1, 3):
    z, a, b = random.normal(size=(3, ROWS, size))
    for name, f in {"z": z, "z²": z * z, "sin 3z": np.sin(3 * z)}.items():
        found = mutual_information(f + 0.3 * a, f + 0.3 * b, z)
        print(f"{name} plus two noises, given z, in {size} dimensions, of 0 nats: {found:.3f}")

die = random.integers(4, size=ROWS)
print(f"One of 4 values and itself, of 1.386 nats: {mutual_information(die, die):.3f}")
