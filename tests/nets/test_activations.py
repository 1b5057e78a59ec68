import jax
import jax.numpy as jnp
import numpy as np
import pytest

from ifactor_jax.nets import activations


@pytest.mark.parametrize("name", ["relu", "elu"])
def test_values_and_gradients_are_jaxs_own(name):
    x = jnp.array([-200.0, -3.0, -1e-3, 0.0, 1e-3, 3.0, 200.0])
    ours, theirs = (
        jax.jit(jax.vmap(jax.value_and_grad(f)))(x)
        for f in (activations.BY_NAME[name], getattr(jax.nn, name))
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-7)
