import numpy as np
import pytest

from ifactor_jax import InputError
from ifactor_jax.objectives import mutual_information

A, B, C = np.random.default_rng(0).normal(size=(3, 3000))
DIE = np.random.default_rng(1).integers(2, size=3000)


@pytest.mark.parametrize(
    ("x", "y", "given", "nats"),
    [
        (1e9 + np.exp(A), 1e-9 * (A + 0.1 * B) ** 3, np.exp(C), np.log(101) / 2),
        (A, B, A + B + C, np.log(4 / 3) / 2),
        (np.sin(3 * C) + 0.2 * A, np.sin(3 * C) + 0.2 * B, C, 0),
        (A, (2 * DIE - 1) * (A > 0) + 0.01 * B, DIE, np.log(2)),
    ],
    ids=["warped", "collider", "common cause", "no correlation"],
)
def test_known_informations(x, y, given, nats):
    assert mutual_information(x, y, given) == pytest.approx(nats, abs=0.045, rel=0.1)


@pytest.mark.long
def test_three_nats_in_ten_warped_dimensions():
    x, noise = np.random.default_rng(0).normal(size=(2, 3000, 10))
    y = x + noise / np.sqrt(np.exp(0.6) - 1)
    assert mutual_information(np.sinh(x), np.exp(y)) == pytest.approx(3, abs=0.15)


def test_it_says_when_the_sample_limits_it():
    with pytest.warns(UserWarning, match="3,000 rows are too few"):
        assert mutual_information(A, 2 * A, B) > 5
    assert mutual_information(A, np.ones(3000)) == 0


@pytest.mark.parametrize(
    ("y", "message"), [(B[1:], "the same 40 rows"), (np.where(B > 2, np.nan, B), "y has others")]
)
def test_bad_samples_are_named(y, message):
    with pytest.raises(InputError, match=message):
        mutual_information(A, y)
