"""Step 3's parameters from step 1's.

Step 1's codes may hold only products of factors, which no change of basis separates. Its last
hidden layer is richer. There, a factor's block is the directions that the other factors' actions
leave alone.
"""

import jax
import jax.numpy as jnp
import numpy as np

from ..records import Params
from .data.transitions import Transitions
from .linear import whitening
from .matrices import MaskedMatrices
from .training import Fit

_HARD = 20.0  # a logit
_LARGEST_ENTRY = 0.97  # the tanh cannot reach 1
_DEVIATION = 0.5  # of each new dimension, which makes a move about 1 long


def warm_start(first: Fit, masked: MaskedMatrices, data: Transitions) -> Params:
    """Dimension i goes to factor i modulo their number, which must divide the size."""
    factors, size = np.array(masked.factors), masked.size
    count, old = factors.max() + 1, first.params["params"]
    hidden = np.asarray(first.model.bind(first.params).encoder.hidden(jnp.asarray(data.table)))
    mean = hidden.mean(0)
    white, _ = whitening(hidden - mean, 1e-4)
    y = (hidden - mean) @ white.T
    change, blocks = y[data.after] - y[data.before], np.arange(size) % count
    kernel = np.zeros((len(mean), size))
    for factor in range(count):
        others = change[factors[data.action] != factor]
        axes = np.linalg.eigh(others.T @ others)[1][:, : size // count]
        kernel[:, np.flatnonzero(blocks == factor)[: axes.shape[1]]] = _DEVIATION * white.T @ axes
    codes = data.showing((hidden - mean) @ kernel)
    entries = np.zeros((len(factors), size, size))
    for action, factor in enumerate(factors):
        (own,) = np.nonzero(blocks == factor)
        before, after = (z[:, own] for z in codes.pairs(action))
        entries[action][np.ix_(own, own)] = np.linalg.lstsq(before, after)[0].T
    layer = old["decoder"]["first"]
    drive = first.codes.table.astype(np.float32) @ layer["kernel"]
    reading = np.linalg.lstsq(codes.table, drive - drive.mean(0))[0]
    new = {
        "encoder": old["encoder"] | {"output": {"kernel": kernel, "bias": -mean @ kernel}},
        "decoder": old["decoder"]
        | {"first": {"kernel": reading, "bias": layer["bias"] + drive.mean(0)}},
        "matrices": {
            "free": {"entries": np.arctanh(entries.clip(-_LARGEST_ENTRY, _LARGEST_ENTRY))},
            "logits": _HARD * np.eye(count)[:, blocks[count:]],
        },
    }
    return {"params": jax.tree.map(lambda x: np.asarray(x, np.float32), new)}
