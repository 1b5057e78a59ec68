"""Which restart is kept, with the training of each replaced by its loss and violation."""

import numpy as np
import pytest

from ifactor_jax.config import SyntheticConfig
from ifactor_jax.synthetic import trainer
from ifactor_jax.synthetic.model import Model

ROUNDS = [
    [(2, 0.1), (1, 0.05)],
    [(0, 0.009), (np.nan, 0)],
    [(4, 0.001), (3, 0.005)],
    [(-1, 0), (0, 0)],
]


@pytest.mark.parametrize(
    ("settings", "trained", "kept"),
    [({}, 6, 5), ({"rounds": 2}, 4, 2), ({"method": "tdrl"}, 2, 1)],
)
def test_ifactor_restarts_until_one_passes_within_the_budget(settings, trained, kept, monkeypatch):
    rounds, seen = iter(ROUNDS), set()

    def train_round(model, data, keys):
        seen.add(str(keys))
        return next(rounds)

    monkeypatch.setattr(trainer, "_round", train_round)
    monkeypatch.setattr(trainer, "_judged", lambda model, x, *_: trainer.Restart([], *x))
    restarts, best = trainer.train(Model(SyntheticConfig(restarts=2, **settings), (2,) * 4), None)
    assert (len(restarts), best, len(seen)) == (trained, kept, trained / 2)
