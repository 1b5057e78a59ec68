"""The sensors that lead to an outcome, directly or through any chain of others."""

from typing import NamedTuple

import numpy as np

from .dynamics import Dynamics
from .histories import Columns, mean_square, standard, with_square
from .influence import LINK, MAX_PARTNERS, STRETCHES, Influence, Known, delayed, influence, jointly


class Causes(NamedTuple):
    """[D] each. The first three are sets, and each contains the one before."""

    direct: np.ndarray  # they tell an outcome
    shown: np.ndarray  # they lead to one
    kept: np.ndarray  # they are one mechanism with those, and so may
    doubt: np.ndarray  # the most that each of the others might do to that set, or to an outcome


def causes_of_outcomes(columns: Columns, parents: np.ndarray) -> Causes:
    """Grows the set to keep, by the cheapest test that adds to it. `parents` gets the links."""
    direct = _telling(columns)
    kept, shown, doubt = direct.copy(), None, np.full(len(direct), np.inf)
    while kept.any() and not kept.all():
        ours, others = np.flatnonzero(kept), np.flatnonzero(~kept)
        dynamics = Dynamics(columns, kept)
        targets, new = (on_sensors := dynamics.causes()).links()
        parents[ours[targets], others[new]] = True
        if not len(new):
            shown = kept.copy() if shown is None else shown
            new = np.flatnonzero((ties := dynamics.ties()).is_tied)
        if not len(new):
            on_outcomes, explained = _on_outcomes(columns, kept, others, trees=True)
            _, new = on_outcomes.times(~ties.is_mixed).links(LINK * explained)
            direct[others[new]] = True
        if not len(new):
            bounds = (on_sensors.doubt(), ties.possible, on_outcomes.doubt() / explained[:, None])
            doubt[others] = np.vstack(bounds).max(0) * np.where(ties.is_suspect, 2, 1)
            break
        kept[others[new]] = True
    return Causes(direct, kept if shown is None else shown | direct, kept, doubt)


def _telling(columns: Columns) -> np.ndarray:
    """[D] bool: a few sensors that tell the most of the outcomes."""

    def strongest(others: np.ndarray) -> list[int]:
        found, explained = _on_outcomes(columns, chosen, others)
        return np.unique(others[found.links(2 * LINK * explained)[1]]).tolist()

    chosen, order = np.zeros(columns.before.shape[1], bool), list[int]()
    while columns.outcomes.size and (new := strongest(np.flatnonzero(~chosen))):
        chosen[new], order = True, order + new
    # An early choice may only have stood in for a later one, and would bring in all its causes.
    for sensor in order[:-1]:
        chosen[sensor] = False
        chosen[sensor] = bool(strongest(np.array([sensor])))
    return chosen


def _on_outcomes(
    columns: Columns, kept: np.ndarray, others: np.ndarray, trees: bool = False
) -> tuple[Influence, np.ndarray]:
    """The influence of `others` on the outcomes, and the std of what is explained without them."""
    histories, theirs = columns.after.compress(kept, 1), columns.after.take(others, 1)
    now, groups = np.hstack([columns.actions[..., 0], histories[..., 0]]), [histories]
    if trees:
        groups.insert(0, _by_trees(np.hstack([now, histories[..., 1]]), columns.outcomes))
    known = Known([*groups, columns.actions], now)
    missed, candidates = known.rest(columns.outcomes), known.rest(with_square(theirs))
    found = influence(known, missed, candidates).joined(
        jointly(known, missed, candidates[..., :1], theirs[..., 0]),
        jointly(known, missed, candidates, now[:, :MAX_PARTNERS]),  # also a cue of long ago
        delayed(known, missed, columns.surprises.take(others, 1)),
    )
    return found, np.sqrt(np.maximum(1 - mean_square(missed), 1e-9))


def _by_trees(inputs: np.ndarray, outcomes: np.ndarray) -> np.ndarray:
    """[N, O, 1]: held-out predictions, since no polynomial fits a sparse reward."""
    # A run from pixels imports this file too, and would start more slowly.
    from sklearn.ensemble import HistGradientBoostingRegressor
    from sklearn.model_selection import PredefinedSplit, cross_val_predict

    folds = PredefinedSplit(np.arange(len(inputs)) * STRETCHES // len(inputs) % 3)
    trees = HistGradientBoostingRegressor(
        learning_rate=0.3, max_iter=25, min_samples_leaf=5, max_bins=63, early_stopping=False
    )
    predicted = [cross_val_predict(trees, inputs, y, cv=folds) for y in outcomes.T]
    return standard(np.stack(predicted, 1))[..., None]
