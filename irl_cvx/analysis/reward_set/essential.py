"""The expert's rows that the others do not imply."""

import warnings
from collections.abc import Hashable

import numpy as np
import scipy.sparse as sp
from scipy.optimize import nnls
from scipy.spatial import KDTree

from irl_cvx.batches import run_batch
from irl_cvx.errors import InputError, RelaxationWarning, SolverError
from irl_cvx.mdp import bellman
from irl_cvx.mdp.arrays import Floats, Indices, Mask, require_number
from irl_cvx.mdp.linear import BellmanSystem
from irl_cvx.mdp.policies import state_totals
from irl_cvx.model import Model

_MOST_WORK = 10**9
_MOST_PAIRS = 50_000
_FIRST_BLOCK = 512
_ROWS_PER_JOB = 32
_FEWEST_NEW_ROWS = 32


def essential_constraints(
    model: Model,
    *,
    tolerance: float = 1e-9,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> list[tuple[int, int]]:
    """A set of the expert's rows that implies all the others, and from which none can be dropped.

    By Farkas's lemma a row is implied just when it is a non-negative combination of others, which
    is one non-negative least-squares problem. Of rows that imply each other, one is kept. Where
    the expert takes several actions, their being equally good is taken as given.

    For an expert seen in only some states the rows returned do imply the others, but fewer may be
    enough, and a `RelaxationWarning` says so.

    Parameters
    ----------
    model : Model
    tolerance : float
        How far a row may lie from a combination, as a share of the largest value of a feature.
    n_jobs : int, optional
        joblib's workers.
    progress : bool, optional

    Returns
    -------
    list of (int, int)
        The indices of each state and rival action, sorted.
    """
    model.require_actions("essential_constraints")
    require_number("tolerance", tolerance, most=0.1, strict=True)
    rows, given = _rows(model)

    def needed(tested: Indices, against: Indices) -> Indices:
        """Those tested that the rows `against`, each itself aside, do not imply."""
        parts = np.array_split(tested, len(tested) // _ROWS_PER_JOB + 1)
        others = np.vstack([rows[against], given])
        jobs = [(rows[part], part[:, None] == against, others, tolerance) for part in parts]
        found = run_batch(_stand_out, jobs, title="Rows", n_jobs=n_jobs, progress=progress)
        return np.compress(np.concatenate(list(found)), tested)

    # Most rows of a large problem fall to the few that were kept before them.
    waiting = np.random.default_rng(0).permutation(np.flatnonzero(~model.rivals.twin))
    kept = waiting[:0]
    while len(waiting):
        block, waiting = np.split(waiting, [max(_FIRST_BLOCK, len(kept))])
        kept = np.union1d(kept, needed(block, kept))
    certain = needed(kept, kept)
    doubtful = needed(np.setdiff1d(kept, certain), certain)
    kept = np.union1d(certain, doubtful)
    for row in doubtful[::-1]:  # these imply each other, so they go one at a time
        others = kept[kept != row]
        rest = np.vstack([rows[others], given])
        if not _stand_out(rows[[row]], np.zeros((1, 0), bool), rest, tolerance)[0]:
            kept = others
    if len(kept) and not model.expert.is_complete:
        warnings.warn(
            "The expert was not seen in every state. These rows imply all the others, but some of "
            "them may not be essential.",
            RelaxationWarning,
            stacklevel=2,
        )
    rivals = model.rivals
    return list(zip(rivals.state[kept].tolist(), rivals.action[kept].tolist(), strict=True))


def teaching_set(model: Model) -> list[Hashable]:
    """Few states whose actions imply the rest, as in Brown and Niekum (2019).

    The rows of these states imply every other row, given how the expert goes on to act. They are
    a greedy cover of the `essential_constraints`, with the states where it takes several actions.

    Returns
    -------
    list
        The states' labels, the most telling first.
    """
    essential, mdp, rivals = essential_constraints(model), model.mdp, model.rivals
    rows = _rows(model)[0]
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    rows = rows / np.where(lengths > 1e-12, lengths, np.inf)
    pairs = mdp.pair_index(*np.reshape(essential, (-1, 2)).T)
    needed = np.searchsorted(rivals.pair, pairs)
    # A state covers an essential row if it has that row, or another in the same direction.
    alike = KDTree(rows).query_ball_point(rows[needed], 1e-9) if len(needed) else []
    covers = np.zeros((mdp.n_states, len(needed)), dtype=bool)
    for column, same in enumerate(alike):
        covers[rivals.state[same if rows[needed[column]].any() else needed[column]], column] = True
    chosen = np.flatnonzero(state_totals(mdp, model.expert.counts > 0) > 1).tolist()
    covers = covers[:, ~covers[chosen].any(axis=0)]
    greedy = []
    while covers.size:
        greedy.append(int(covers.sum(axis=1).argmax()))
        covers = covers[:, ~covers[greedy[-1]]]
    return [mdp.state_labels[state] for state in greedy + chosen]


def _rows(model: Model) -> tuple[Floats, Floats]:
    """``V(s) - Q(s, a)`` of the rivals, and of the other pairs where it is not always 0.

    The columns are the weights, and then the values of the states where the expert was not seen.
    """
    mdp, expert, features = model.mdp, model.expert, model.features
    unseen = np.flatnonzero(~expert.observed & ~mdp.is_terminal)
    n_columns = features.n_features + len(unseen)
    if mdp.n_pairs * n_columns**2 > _MOST_WORK or mdp.n_pairs > _MOST_PAIRS:
        raise InputError(
            f"essential_constraints cannot take {mdp.n_pairs:,} pairs with {n_columns:,} unknowns: "
            f"pairs may reach {_MOST_PAIRS:,}, and pairs x unknowns^2 {_MOST_WORK:,}. Use fewer "
            "features, or read result.binding for the rows that hold one answer in place."
        )
    average = mdp.by_state(expert.probabilities)
    system = BellmanSystem(average @ mdp.continuing, mdp.discount, iterative=False)
    free_values = sp.eye_array(mdp.n_states, format="csc")[:, unseen]
    values = system.solve(sp.hstack([average @ features.per_pair, free_values]))
    gaps = -bellman.advantages(mdp, 0.0, values)
    payoffs = features.per_pair.toarray()
    gaps[:, : features.n_features] -= payoffs
    units = np.abs(values).max(axis=0)
    units[: features.n_features] += np.abs(payoffs).max(axis=0)
    gaps /= np.where(units > 0, units, 1.0)
    used = np.flatnonzero((expert.probabilities > 0) & (expert.probabilities < 1))
    ties = gaps[used[np.abs(gaps[used]).max(axis=1) > 1e-12]]
    return gaps[model.rivals.pair], np.vstack([ties, -ties, gaps[~expert.observed[mdp.pair_state]]])


def _stand_out(rows: Floats, is_itself: Mask, others: Floats, tolerance: float) -> Mask:
    lengths = np.linalg.norm(others, axis=1)
    # A row that is rounding noise must not be scaled up into a constraint.
    closeness = (lengths > tolerance / 1000) / np.maximum(lengths, tolerance / 1000)
    verdicts = []
    for row, itself in zip(rows, is_itself, strict=True):
        usable = closeness.copy()
        usable[np.flatnonzero(itself)] = 0.0
        verdicts.append(_distance_to_cone(row, others, usable, tolerance) > tolerance)
    return np.array(verdicts, dtype=bool)


def _distance_to_cone(row: Floats, others: Floats, usable: Floats, tolerance: float) -> float:
    """Fit the row by a few others at a time, adding those that point along what is left.

    `usable` is 1 over the length of each of the others, or 0 to leave it out.
    """
    # A faint price on the multipliers keeps them from magnifying the rounding of opposed rows.
    price, target = tolerance * 1e-5, np.append(row, 0.0)
    left, distance, working = row, float(np.linalg.norm(row)), np.zeros(0, np.intp)
    while distance > tolerance:
        pull = usable * (others @ left)
        pull[working] = 0.0
        best = np.argsort(-pull)[: max(len(row), _FEWEST_NEW_ROWS)]
        if not len(best) or pull[best[0]] <= 1e-12 * distance:
            break
        working = np.append(working, best[pull[best] > 0])
        priced = np.vstack([others[working].T, np.full(len(working), price)])
        try:
            multipliers = nnls(priced, target, maxiter=100 * len(priced))[0]
        except RuntimeError as error:
            raise SolverError("Least squares did not settle. Raise the tolerance.") from error
        residual = target - priced @ multipliers
        left, previous, distance = residual[:-1], distance, float(np.linalg.norm(residual))
        if distance < (1 - 1e-6) * previous:  # else keep all, so that rounding cannot cycle
            working = working[multipliers > 0]
    return distance
