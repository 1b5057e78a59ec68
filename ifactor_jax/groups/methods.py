"""The method's three steps and its baselines, with their checks and restarts."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..config import GroupsConfig
from .autoencoders import ActionVAE, BetaVAE, RotationAutoencoder
from .clustering import Evidence, Partition, mixed_actions, weigh
from .data.transitions import Transitions
from .linear import moves
from .matrices import FreeMatrices, GivenMatrices, MaskedMatrices, PlaneRotations
from .training import Fit, Fitter
from .warm_start import warm_start

GOOD_ERROR = 0.05  # at or below it, no more restarts are made
MAX_ERROR = 0.25  # above it, an answer is not to be relied on

_FREE_SIZE, _BASELINE_SIZE = 16, 6  # of a code, at least
_WARM_WEIGHT, _WARM_SHARE = 1.0, 0.5
_UNPREDICTED = 0.6  # a relative error


class Answer(NamedTuple):
    """What a method found. Its fit may hold fewer actions than it was given."""

    fit: Fit
    problems: Sequence[str] = ()
    first: Fit | None = None  # step 1, which the baselines lack
    evidence: Evidence | None = None  # step 2


def discover(config: GroupsConfig, data: Transitions, fitter: Fitter) -> Answer:
    """An action that keeps the others from forming factors is left out, and named."""
    first = _fit_free(config, data, fitter)
    evidence = weigh(first.codes, first.trained_matrices)
    partitions, problems = evidence.partitions(), []
    if not partitions:
        if culprits := _culprits(first, data):
            left_out, problem = culprits
            kept = [g for g in range(len(data.names)) if g not in left_out]
            rest = discover(config, data.only(kept), fitter)
            return rest._replace(problems=[problem, *rest.problems])
        partitions = evidence.cuts()[:1]
        problems.append(
            "The actions do not fall into independent factors: "
            f"{evidence.objection(partitions[0])}. The clusters are only the nearest guess."
        )
    enough = np.inf if problems else GOOD_ERROR  # a guess is worth only one attempt
    fits = (_best(_fit_masked(config, data, fitter, first, x), enough) for x in partitions)
    best = _best(fits, MAX_ERROR)
    return Answer(best, problems + _badly_predicted(best), first, evidence)


def fit_baseline(
    config: GroupsConfig, data: Transitions, fitter: Fitter, true_matrices: np.ndarray | None
) -> Answer:
    """Only LSBD-VAE, which is supervised, reads `true_matrices`."""
    count, restarts = len(data.names), config.restarts
    size, rest = max(_BASELINE_SIZE, -(-3 * count // 4)), (data.table.shape[1], config.main_weight)
    if config.method == "lsbd_vae":
        assert true_matrices is not None
        values = tuple(tuple(map(tuple, matrix)) for matrix in true_matrices.tolist())
        model = ActionVAE(GivenMatrices(values), *rest)
    elif config.method == "quessard":
        model = RotationAutoencoder(PlaneRotations(count, size), *rest)
    else:  # the error says nothing of a beta-VAE, which does not try to predict
        model, restarts = BetaVAE(FreeMatrices(count, size), *rest), 1
    fits = (fitter.fit(config.method, model, data, 2 * config.steps) for _ in range(restarts))
    return Answer(_best(fits, GOOD_ERROR))


def _best(attempts: Iterable[Fit], enough: float) -> Fit:
    """The first with an error of `enough` or less, or else the best. Later ones are not made."""
    fits = []
    for fit in attempts:
        if fit.error <= enough:
            return fit
        fits.append(fit)
    return min(fits, key=lambda fit: fit.error)


def _fit_free(config: GroupsConfig, data: Transitions, fitter: Fitter) -> Fit:
    """Step 1, for longer each time, until step 2 finds a cut that passes its checks."""
    count, fits = len(data.names), []
    model = ActionVAE(FreeMatrices(count, max(_FREE_SIZE, 3 * count // 2)), data.table.shape[1])
    for restart in range(config.restarts):
        fits.append(fit := fitter.fit("step 1", model, data, config.steps * (1 + restart)))
        if weigh(fit.codes, fit.trained_matrices).partitions():
            return fit
    return min(fits, key=lambda fit: fit.trained_errors.mean())


def _fit_masked(
    config: GroupsConfig, data: Transitions, fitter: Fitter, first: Fit, partition: Partition
) -> Iterator[Fit]:
    """The attempts at step 3: warm, and then from scratch for longer each time."""
    count = max(partition) + 1
    matrices = MaskedMatrices(partition, config.block_size * count)
    if config.warm_start and count > 1:
        model = ActionVAE(matrices, data.table.shape[1], _WARM_WEIGHT)
        start = warm_start(first, matrices, data)
        yield fitter.fit("step 3, warm", model, data, int(_WARM_SHARE * config.steps), start)
    model = ActionVAE(matrices, data.table.shape[1], config.main_weight)
    for restart in range(config.restarts):
        yield fitter.fit("step 3", model, data, config.steps * (1 + restart))


def _culprits(first: Fit, data: Transitions) -> tuple[list[int], str] | None:
    names, errors = np.array(first.codes.names), first.trained_errors
    changes = moves(data)
    faintest, *stronger = np.argsort(changes).tolist()
    if stronger and 2 * changes[faintest] < changes[stronger[0]] and errors[faintest] > MAX_ERROR:
        return [faintest], (
            f"Left out action {names[faintest]}, which changes the observation far less than any "
            "other, and unpredictably. It may do nothing, beside the noise."
        )
    if np.median(errors) > _UNPREDICTED / 2:  # then the matrices are no evidence
        return None
    if unpredicted := np.flatnonzero(errors > _UNPREDICTED).tolist():
        return unpredicted, (
            f"Left out {_listed(names[unpredicted])}: no matrix predicts the change, which may "
            "be only noise, or depend on what the observation does not show."
        )
    if not (sets := mixed_actions(first.codes, first.trained_matrices)):
        return None
    others = " or ".join(_listed(names[x]) for x in sets[1:])
    return sets[0], (
        f"Left out {_listed(names[sets[0]])}, which seems to move two factors, or to depend on "
        "another: the rest form independent factors without it."
        + (f" So they would without {others}, and the data cannot tell which." if others else "")
    )


def _badly_predicted(fit: Fit) -> list[str]:
    names, bad = np.array(fit.codes.names), fit.errors > MAX_ERROR
    if not bad.any():
        return []
    return [
        f"No rotation of one block predicts {_listed(names[bad])}: the error is {fit.error:.2f} of "
        "a move. Such an action may be one that cannot be undone, or that moves two factors. If "
        "not, the data is too little or too noisy, or --steps or --block_size too low."
    ]


def _listed(names: np.ndarray) -> str:
    return ("actions " if len(names) > 1 else "action ") + ", ".join(names)
