import numpy as np
import pytest

from ifactor_jax.analysis.regression import coordinate_r2, r2_table

X = np.random.default_rng(0).normal(size=(600, 3)) * [1, 50, 0.01] + 7


def halves(x):
    return x[:300], x[300:]


def test_it_is_kernel_ridge_on_standardised_rows():
    y = np.sin(X[:, :2])
    x, target = ((a - a[:300].mean(0)) / a[:300].std(0) for a in (X, y))
    kernel = np.exp(-np.square(x[:, None] - x[:300]).sum(-1) / 6)
    predicted = kernel[300:] @ np.linalg.solve(kernel[:300] + 0.1 * np.eye(300), target[:300])
    expected = 1 - np.square(predicted - target[300:]).mean(0) / target[300:].var(0)
    np.testing.assert_allclose(coordinate_r2(halves(X), halves(y)), expected, 1e-8)


def test_a_function_is_read_and_noise_is_not_and_a_constant_is_left_out():
    targets = {"square": (X[:, :1] - 7) ** 2, "noise": X[:, 1:], "constant": np.ones((600, 1))}
    table = r2_table({"x": halves(X[:, :1])}, {name: halves(y) for name, y in targets.items()})
    assert table == {
        "square": {"x": pytest.approx(1, abs=0.1)},
        "noise": {"x": pytest.approx(-0.04, abs=0.04)},
    }
