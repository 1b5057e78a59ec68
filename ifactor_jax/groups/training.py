"""Training autoencoders with Adam on random walks, and judging each without labels."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from ..common import optimisation
from ..common.optimisation import Learner
from ..errors import RunError
from ..records import Params
from .autoencoders import ActionVAE, BetaVAE, Terms
from .data.transitions import Transitions
from .linear import refit, relative_errors
from .matrices import MaskedMatrices

SCAN = 250  # updates
_HELD_OUT = 10  # one transition in so many
_FRAMES, _WALK = 96, 5
_RATE, _LAST_RATE, _DECAY_SHARE = 3e-3, 0.01, 0.15
_FASTER = {"entries": 10.0, "angles": 10.0, "logits": 3.0}
_ADAM = optax.chain(optax.scale_by_adam(), optax.stateless(lambda steps, _: _faster(steps)))


class Fit(NamedTuple):
    """One trained model."""

    stage: str
    model: ActionVAE
    params: Params
    codes: Transitions
    factors: Sequence[int]  # of each action; all 0 for a model without blocks
    blocks: np.ndarray  # [d]: the factor of each dimension
    matrices: np.ndarray  # [A, d, d], refitted
    errors: np.ndarray  # [A], of those
    trained_matrices: np.ndarray
    trained_errors: np.ndarray

    @property
    def error(self) -> float:
        return float(self.errors.max())


class Fitter:
    """Keeps every fit that it makes in `fits`, and each scan's mean loss terms in `curves`.

    Where observations do not recur, a model could learn the transitions by heart. Some are then
    held out, and an error is the larger of theirs and the others'.
    """

    def __init__(self, seed: int, on_steps: Callable[[int], object] = lambda _: None) -> None:
        self._generator, self._on_steps = np.random.default_rng(seed), on_steps
        self.fits: list[Fit] = []
        self.curves: list[dict[str, float]] = []

    def fit(
        self, stage: str, model: ActionVAE, data: Transitions, steps: int, warm: Params = None
    ) -> Fit:
        """From random parameters, or from `warm` ones, whose masks are to stay hard."""
        held = np.random.default_rng(0).permutation(len(data)) % _HELD_OUT == 0
        held &= not data.closed
        params = self._train(model, data.rows(~held), steps, warm)
        bound: Any = model.bind(params)
        codes = data.showing(np.asarray(bound.encode(data.table), float))
        if not np.isfinite(codes.table).all():
            raise RunError(f"Training diverged in {stage}. Try a lower --weight.")
        factors, blocks = [0] * len(data.names), np.zeros(model.matrices.size, int)
        if isinstance(model.matrices, MaskedMatrices):
            factors = list(model.matrices.factors)
            blocks = np.asarray(bound.matrices.shares().argmax(0))

        def errors(matrices: np.ndarray) -> np.ndarray:
            return np.maximum(*(relative_errors(codes.rows(x), matrices) for x in (held, ~held)))

        matrices = refit(codes.rows(~held), factors, blocks)
        trained = matrices if isinstance(model, BetaVAE) else np.asarray(bound.matrices(), float)
        judged = (matrices, errors(matrices), trained, errors(trained))
        self.fits.append(Fit(stage, model, params, codes, factors, blocks, *judged))
        return self.fits[-1]

    def _train(self, model: ActionVAE, data: Transitions, steps: int, warm: Params) -> Params:
        generator, length = self._generator, _WALK if data.closed else 1
        count, table = _FRAMES // (length + 1), jnp.asarray(data.table)
        params = _initial(model, generator.integers(2**31)) if warm is None else warm
        learner = Learner(params, jax.jit(_ADAM.init)(params))
        decay = round(_DECAY_SHARE * steps)
        schedule = optax.linear_schedule(_RATE, _LAST_RATE * _RATE, decay, steps - decay)
        for start in range(0, steps, SCAN):
            walks = data.walks(generator, length, SCAN * count)
            states, actions = (x.reshape(-1, SCAN, count).swapaxes(0, 1) for x in walks)
            noise = generator.standard_normal((*states.shape, model.matrices.size), np.float32)
            updates = np.arange(start, start + SCAN, dtype=np.float32)
            progress = updates / steps if warm is None else np.ones_like(updates)
            batches = (states, actions, noise, progress)
            learner, terms = _scan(model, learner, table, batches, schedule(updates))
            self.curves.append({f"loss/{name}": float(x) for name, x in terms.items()})
            self._on_steps(SCAN)
        return jax.device_get(learner.params)


def _initial(model: ActionVAE, seed: Any) -> Params:
    """Drawn on the host, as Flax would draw them, since that takes seconds to compile."""
    generator = np.random.default_rng(seed)

    def draw(path: Any, x: jax.ShapeDtypeStruct) -> np.ndarray:
        fixed = {"bias": 0.0, "logits": 0.01, "angles": 0.1}.get(path[-1].key)
        deviation = x.shape[-2] ** -0.5 if fixed is None else fixed
        return generator.normal(0, deviation, x.shape).astype(np.float32)

    frames, noise = (np.zeros((2, 1, n)) for n in (model.observation_size, model.matrices.size))
    shapes = jax.eval_shape(model.init, jax.random.key(0), frames, np.zeros((1, 1), int), noise, 0)
    return jax.tree.map_with_path(draw, shapes)


@functools.partial(jax.jit, static_argnums=0)
def _scan(
    model: ActionVAE, learner: Learner, table: jax.Array, batches: Any, rates: jax.Array
) -> tuple[Learner, Terms]:
    def loss(params: Params, batch: Any) -> tuple[jax.Array, Terms]:
        terms: Any = model.apply(params, table[batch[0]], *batch[1:])
        return terms["loss"], terms

    learner, terms = optimisation.fit(loss, _ADAM, learner, batches, rates)
    return learner, jax.tree.map(jnp.mean, terms)


def _faster(steps: Params) -> Params:
    return jax.tree.map_with_path(lambda path, x: _FASTER.get(path[-1].key, 1.0) * x, steps)
