"""Klein, Geist and Pietquin's rewards with two entries."""

from typing import NamedTuple

import numpy as np

from irl_cvx.analysis.reward_set.planning import planned
from irl_cvx.analysis.reward_set.solving import BLOCK
from irl_cvx.batches import run_batch
from irl_cvx.display.progress import progress_bar
from irl_cvx.errors import InputError, SolverError
from irl_cvx.mdp import bellman
from irl_cvx.mdp.arrays import Floats, Indices, picking, require_number
from irl_cvx.mdp.blocks import Blocks
from irl_cvx.mdp.limits import MOST_DENSE_ENTRIES, MOST_PLANNED_ENTRIES, MOST_SOLVED_ENTRIES
from irl_cvx.methods.completions import inequalities
from irl_cvx.methods.polytope import count_rows, require_dense_rows
from irl_cvx.model import Model
from irl_cvx.modeling.evaluation import Contrasts
from irl_cvx.modeling.margins import Margins, NoMargins, Stacked
from irl_cvx.modeling.needs import needs


@needs("margins")
def two_sparse_rewards(
    model: Model,
    *,
    tolerance: float = 1e-9,
    n_jobs: int | None = None,
    progress: bool | None = None,
) -> list[tuple[int, int]]:
    """Every (i, j) for which ``R = (e_i - e_j) / 2`` makes the expert optimal.

    That holds when column i of the constraint matrix is at least column j in every row. The
    matrix is never held: its rows and columns come a few at a time from one sparse factorisation.
    Where margins are not linear, as for trips or an expert seen in only some states, each pair is
    settled by planning instead. The list is exact in both cases. A degenerate reward makes every
    expert optimal, so it is listed too, in both orders.

    Parameters
    ----------
    model : Model
        With features, i and j are positions of weights.
    tolerance : float
        The most that an action may beat the expert's by, in Q.
    n_jobs : int, optional
        joblib's workers, for planning.
    progress : bool, optional

    Returns
    -------
    list of (int, int)
        The indices of the positive and the negative entry, sorted.
    """
    require_number("tolerance", tolerance, strict=True)
    k, members = model.features.n_features, inequalities(model).members
    others = [at for at, each in enumerate(members) if not each.is_linear]
    mdps = [(members[at].policy or model.parts[at].features).mdp for at in others]
    n_planned = k**2 * sum(mdp.continuing.nnz if mdp.has_table else mdp.n_pairs for mdp in mdps)
    work = max(k * count_rows(model) / MOST_SOLVED_ENTRIES, n_planned / MOST_PLANNED_ENTRIES)
    if work > 1:
        raise InputError(
            f"two_sparse_rewards cannot search {k:,} weights on {count_rows(model):,} pairs for "
            f"this expert: that is {work:.2g} times its limit. Sparsest() looks for one sparse "
            "reward, and merged_features gives fewer weights."
        )
    linear = Stacked(model, [each if each.is_linear else NoMargins(model) for each in members])
    pairs = _by_rows(linear, 2 * tolerance, progress)
    for at in others if len(pairs) else ():
        jobs = [(model, at, some, tolerance) for some in _blocks(pairs, max(k, BLOCK))]
        found = run_batch(_by_planning, jobs, title="Two entries", n_jobs=n_jobs, progress=progress)
        pairs = np.vstack([pairs[:0], *found])
    return [(positive, negative) for positive, negative in pairs.tolist()]


class Refutation(NamedTuple):
    """Under ``(e_i - e_j) / 2``, `action[i, j]` beats the expert in `state[i, j]` by `gain[i, j]`.

    Each array has shape (k, k), and holds indices. The diagonal is -1, with a gain of 0. States
    and actions are as in ``model.rivals``. Under a horizon, a state of time t has ``t * S`` added.
    """

    state: Indices
    action: Indices
    gain: Floats


@needs("margins")
def two_sparse_proof(model: Model, *, tolerance: float = 1e-9) -> Refutation | None:
    """A proof that no ``R = (e_i - e_j) / 2`` makes the expert optimal, or None if one does.

    For each (i, j) it names a state, and an action that is better there than the expert's. These
    are computed apart from the search of `two_sparse_rewards`, so each checks the other. The gain
    is in the expert's own Q, or in the optimal Q if the expert was not seen in every state. It is
    infinite, with no state named, where a loop pays for ever.
    """
    require_dense_rows(model, "two_sparse_proof")
    k, stack = model.features.n_features, inequalities(model)
    if (work := k**2 * count_rows(model) / MOST_PLANNED_ENTRIES) > 1:
        raise InputError(
            f"two_sparse_proof cannot take {k:,} weights on {count_rows(model):,} pairs: that is "
            f"{work:.2g} times its limit. Use fewer features."
        )
    if two_sparse_rewards(model, tolerance=tolerance):
        return None
    proof, rivals = (
        Refutation(np.full((k, k), -1), np.full((k, k), -1), np.zeros((k, k))),
        stack.rivals,
    )
    states = rivals.time * model.mdp.n_states + rivals.state
    for pairs in _blocks(np.argwhere(~np.eye(k, dtype=bool)), k):
        rewards, place = _rewards(pairs, k) / 2, tuple(pairs.T)
        each = [m.at(rewards) if m.is_linear else planned(m, rewards)[0] for m in stack.members]
        rows, proof.gain[place] = np.vstack(each).argmin(axis=0), -np.vstack(each).min(axis=0)
        named = np.where(np.isinf(proof.gain[place]), -1, [states[rows], rivals.action[rows]])
        proof.state[place], proof.action[place] = named
    if len(doubtful := np.argwhere(proof.gain + np.eye(k) <= tolerance / 2)):
        raise SolverError(
            f"Rounding decides whether the pair {tuple(doubtful[0].tolist())} explains the expert, "
            "so there is no proof. Raise the tolerance."
        )
    return proof


def _rewards(pairs: Indices, k: int) -> Floats:
    """A column ``e_i - e_j`` for each pair."""
    return np.asarray((picking(pairs[:, 0], k) - picking(pairs[:, 1], k)).T.toarray())


def _blocks(items: Indices, size: int = BLOCK) -> list[Indices]:
    return [items[begin : begin + size] for begin in range(0, len(items), size)]


def _by_rows(margins: Margins, slack: float, progress: bool | None) -> Indices:
    """The pairs whose first column of some linear margins is nowhere below the second."""
    weights, found = np.arange(k := margins.model.features.n_features), []
    # Neighbouring rows rule out the same pairs, so a shuffle thins the candidates sooner.
    row_blocks = _blocks(np.random.default_rng(0).permutation(len(margins)))
    with progress_bar("Two entries", progress, len(_blocks(weights)) + len(row_blocks)) as advance:
        for block in _blocks(weights):
            # A candidate passes the row where its positive entry does the expert most harm.
            passes = block[:, None] != weights
            if row_blocks:
                hardest = margins.rows(margins.at(1.0 * ~passes.T).argmin(axis=0)).toarray()
                passes &= hardest[:, block].diagonal()[:, None] >= hardest - slack
            found.append(np.argwhere(passes) + np.array([block[0], 0]))
            if sum(each.size for each in found) > MOST_DENSE_ENTRIES:
                raise InputError(
                    f"Over {MOST_DENSE_ENTRIES // 2:,} pairs are candidates, since the expert's "
                    "choices say almost nothing about most weights. Use fewer features."
                )
            advance("blocks")
        pairs = np.vstack(found)
        # Rows thin the candidates, until it is cheaper to check each by its own column.
        while row_blocks and len(pairs) > BLOCK * len(row_blocks):
            for row in margins.rows(row_blocks.pop()).toarray():
                pairs = pairs[row[pairs[:, 0]] >= row[pairs[:, 1]] - slack]
            advance("blocks")
    if not (row_blocks and len(pairs)):
        return pairs
    least = [margins.at(_rewards(some, k)).min(axis=0) for some in _blocks(pairs)]
    return np.asarray(pairs[np.concatenate(least) >= -slack])


def _by_planning(model: Model, member: int, pairs: Indices, tolerance: float) -> Indices:
    """Those of some pairs that meet one part's margins."""
    margins, k = inequalities(model).members[member], model.features.n_features
    if isinstance(margins, Contrasts) and margins.policy.mdp.discount < 1:
        pairs = pairs[_may_explain(margins, _rewards(pairs, k) / 2, tolerance)]
    least = planned(margins, _rewards(pairs, k) / 2)[0].min(axis=0, initial=0) if len(pairs) else []
    return np.asarray(pairs[np.greater_equal(least, -tolerance)])


def _may_explain(margins: Contrasts, weights: Floats, tolerance: float) -> Indices:
    """Value iteration on all columns at once, dropping each when its error bound convicts it."""
    mdp, payoffs = margins.policy.mdp, margins.policy.stationary.features.per_pair @ weights
    starts, alive = Blocks(mdp.pair_state).starts, np.arange(weights.shape[1])
    values = np.zeros((mdp.n_states, len(alive)))
    for _ in range(min(int(20 / (1 - mdp.discount)), 400)):
        q, change = bellman.q_values(mdp, payoffs, values), -values
        values[~mdp.is_terminal] = np.maximum.reduceat(q, starts)
        change += values
        # The end of an episode is a state whose value never changes.
        span = np.ptp(np.pad(change, ((0, int(mdp.ending.nnz > 0)), (0, 0))), axis=0)
        least = (margins.contrast @ q).min(axis=0, initial=0)
        stays = least >= -span * mdp.discount / (1 - mdp.discount) - 2 * tolerance
        alive, values, payoffs = alive[stays], values[:, stays], payoffs[:, stays]
        if not len(alive):
            break
    return alive
