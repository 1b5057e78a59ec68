"""Which restart is kept, with the training of each replaced by its loss and violation."""

import numpy as np
import pytest

from ifactor_jax.config import SyntheticConfig
from ifactor_jax.synthetic import trainer
from ifactor_jax.synthetic.generator import generate
from ifactor_jax.synthetic.model import Model
from ifactor_jax.synthetic.windows import make_windows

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

    def train_round(model, config, data, keys, on_steps):
        seen.add(str(keys))
        return [[restart] for restart in next(rounds)]

    monkeypatch.setattr(trainer, "_train_round", train_round)
    monkeypatch.setattr(trainer, "_validate", lambda model, restart, *_: restart[0])
    monkeypatch.setattr(trainer, "encode", lambda model, restart, _: restart[1])
    monkeypatch.setattr(trainer, "violation", lambda z, *_: z)
    config = SyntheticConfig(restarts=2, **settings)
    data = make_windows(generate(0, 2000), config.block_sizes, "the generator")
    result = trainer.train(Model.of(config, data.block_sizes), config, data)
    assert (len(result.losses), result.kept, len(seen)) == (trained, kept, trained / 2)
