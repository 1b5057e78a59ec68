"""The sensors that an action reaches, directly or through any chain of others."""

import numpy as np

from .histories import Columns, sizes, with_square
from .influence import LINK, MAX_PARTNERS, Influence, Known, delayed, influence, jointly, shared


def direct_effects(columns: Columns) -> Influence:
    """[D, A]: those of each action on the very next step, beside all that came before it."""
    now = columns.before[..., 0]
    known = Known([columns.before, np.roll(columns.actions, 1, 0)], now)
    missed, actions = known.rest(columns.surprises), known.rest(columns.actions[..., :1])
    products = jointly(known, missed, actions, now[:, :MAX_PARTNERS])
    return influence(known, missed, actions).joined(products)


def effects_of_actions(
    columns: Columns, parents: np.ndarray, kept: np.ndarray, tolerance: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Grows the set of moved sensors, until no action can do the `tolerance` [D] to any other.

    `parents` gets the links. A controller may have read the `kept` sensors [D], so the actions
    count only for what those do not tell.

    Returns:
        [D] bool each: the sensors that an action was shown to reach, and all that one may reach.
    """
    moved, shown = np.zeros(len(kept), bool), None
    if not columns.actions.size:  # they never changed, so they may do anything
        return moved, ~moved
    while not moved.all():
        sources, still = np.flatnonzero(moved), np.flatnonzero(~moved)
        still = still[np.argsort(~kept[still], kind="stable")]
        histories = columns.before.take(still, 1)
        known = Known([histories], histories[:, kept[still], 0])
        missed = known.rest(columns.surprises.take(still, 1))
        causes = [known.rest(with_square(x)) for x in (columns.actions, columns.before[:, moved])]
        found = [influence(known, missed, x) for x in causes]

        least = np.where(kept[still], LINK, 2 * LINK)
        if not any(len(x.links(least)[0]) for x in found):  # the costly tests can wait
            partners, spread = histories[:, :MAX_PARTNERS, 0], known.rest(sizes(missed))
            found = [
                own.joined(
                    jointly(known, missed, x[..., :1], partners), influence(known, spread, x)
                )
                for own, x in zip(found, causes, strict=True)
            ]
            found[0] = found[0].joined(delayed(known, missed, causes[0][..., 0]))
        (pushed, _), (led, leaders) = (x.links(least) for x in found)
        parents[still[led], sources[leaders]] = True
        if not len(new := np.union1d(pushed, led)):
            shown = moved.copy() if shown is None else shown
            common, is_mixed = shared(known, missed, known.rest(columns.surprises[:, moved & kept]))
            is_tied = kept[still] & (common.shown[:, ~is_mixed] > 0).any(1)
            new = np.flatnonzero(is_tied | (found[0].doubt().max(1) >= tolerance[still]))
        if not len(new):
            break
        moved[still[new]] = True
    return moved if shown is None else shown, moved
