"""Klein, Geist and Pietquin's rewards with two entries."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from irl_cvx.batches import run_batch
from irl_cvx.display.progress import progress_bar
from irl_cvx.errors import InputError, SolverError
from irl_cvx.mdp import bellman
from irl_cvx.mdp.arrays import Floats, Indices, Mask, Sparse, require_number
from irl_cvx.mdp.blocks import Blocks
from irl_cvx.mdp.linear import BellmanSystem
from irl_cvx.methods.polytope import gap_rows, require_dense_rows
from irl_cvx.model import Model

_BLOCK = 32
_MOST_WORK = 5 * 10**9
_MOST_WORK_BY_PLANNING = 10**9
_MOST_CANDIDATES = 10**7
_MOST_SWEEPS = 400
_MOST_WEIGHTS_TO_REFUTE = 200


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
    For an expert seen in only some states each pair is settled by planning instead. The list is
    exact in both cases. A degenerate reward makes every expert optimal, so it is listed too,
    in both orders.

    Parameters
    ----------
    model : Model
        With features, i and j are positions of weights.
    tolerance : float
        The most that an action may beat the expert's by, in Q.
    n_jobs : int, optional
        joblib's workers, for an expert seen in only some states.
    progress : bool, optional

    Returns
    -------
    list of (int, int)
        The indices of the positive and the negative entry, sorted.
    """
    model.require_actions("two_sparse_rewards")
    require_number("tolerance", tolerance, strict=True)
    mdp, n_weights = model.mdp, model.features.n_features
    if model.expert.is_complete:
        work, most = n_weights * mdp.n_pairs, _MOST_WORK
    else:
        work, most = n_weights**2 * mdp.continuing.nnz, _MOST_WORK_BY_PLANNING
    if work > most:
        raise InputError(
            f"two_sparse_rewards cannot search {n_weights:,} weights on {mdp.n_pairs:,} pairs for "
            f"this expert: that is {work / most:.2g} times its limit. Sparsest() looks for one "
            "sparse reward, and merged_features gives fewer weights."
        )
    if model.expert.is_complete:
        pairs = _by_rows(model, 2 * tolerance, progress)
        return [(positive, negative) for positive, negative in pairs.T.tolist()]
    jobs = [(model, positive, tolerance) for positive in range(n_weights)]
    found = run_batch(_by_planning, jobs, title="Two entries", n_jobs=n_jobs, progress=progress)
    return [(positive, negative) for positive, some in enumerate(found) for negative in some]


class Refutation(NamedTuple):
    """Under ``(e_i - e_j) / 2``, `action[i, j]` beats the expert in `state[i, j]` by `gain[i, j]`.

    Each array has shape (k, k), and holds indices. The diagonal is -1, with a gain of 0.
    """

    state: Indices
    action: Indices
    gain: Floats


def two_sparse_proof(model: Model, *, tolerance: float = 1e-9) -> Refutation | None:
    """A proof that no ``R = (e_i - e_j) / 2`` makes the expert optimal, or None if one does.

    For each (i, j) it names a state, and an action that is better there than the expert's. These
    are computed apart from the search of `two_sparse_rewards`, so each checks the other. The gain
    is in the expert's own Q, or in the optimal Q if the expert was not seen in every state. It is
    infinite, with no state named, where a loop pays for ever.
    """
    mdp, k = model.mdp, model.features.n_features
    require_dense_rows(model, "two_sparse_proof")
    if k > _MOST_WEIGHTS_TO_REFUTE:
        raise InputError(
            f"two_sparse_proof takes at most {_MOST_WEIGHTS_TO_REFUTE} weights, not {k:,}."
        )
    if two_sparse_rewards(model, tolerance=tolerance):
        return None
    proof = Refutation(np.full((k, k), -1), np.full((k, k), -1), np.zeros((k, k)))
    gaps = gap_rows(model.expert_part, model.expert.policy)[0] if model.is_complete else None
    for i, j in np.argwhere(~np.eye(k, dtype=bool)):
        if gaps is None:
            found = _best_deviation(model, (np.eye(1, k, i) - np.eye(1, k, j))[0] / 2)
        else:
            gains = (gaps[:, j] - gaps[:, i]) / 2
            pair = gains.argmax()
            found = mdp.pair_state[pair], mdp.pair_action[pair], gains[pair]
        proof.state[i, j], proof.action[i, j], proof.gain[i, j] = found
        if not proof.gain[i, j] > tolerance / 2:
            raise SolverError(
                f"Rounding decides whether the pair ({i}, {j}) explains the expert, so there is no "
                "proof. Raise the tolerance."
            )
    return proof


class _Matrix:
    """``V(s) - Q(s, a)`` for each pair and weight. The expert's own rows force its ties."""

    def __init__(self, model: Model) -> None:
        mdp, features, shares = model.mdp, model.features, model.expert.probabilities
        average = mdp.by_state(shares)
        contrast = sp.csr_array(average[mdp.pair_state] - sp.eye_array(mdp.n_pairs))[shares < 1]
        self.n_rows = contrast.shape[0]
        self._direct = sp.csr_array(contrast @ features.per_pair)
        self._on_values = sp.csr_array(mdp.discount * (contrast @ mdp.continuing))
        self._payoff = sp.csc_array(average @ features.per_pair + features.per_terminal)
        self._system = BellmanSystem(average @ mdp.continuing, mdp.discount, iterative=False)

    def times(self, weights: Sparse) -> Floats:
        values = self._system.solve(self._payoff @ weights)
        return np.asarray(self._direct @ weights + self._on_values @ values)

    def rows(self, rows: Indices) -> Floats:
        visits = self._system.solve(self._on_values[rows].T, transpose=True)
        return np.asarray(self._direct[rows] + (self._payoff.T @ visits).T)


def _by_rows(model: Model, slack: float, progress: bool | None) -> Indices:
    matrix, n_weights = _Matrix(model), model.features.n_features
    weight_blocks = _blocks(np.arange(n_weights))
    # Neighbouring rows rule out the same pairs, so a shuffle thins the candidates sooner.
    row_blocks = _blocks(np.random.default_rng(0).permutation(matrix.n_rows))
    with progress_bar("Two entries", progress, len(weight_blocks) + len(row_blocks)) as advance:
        found, n_found = [], 0
        for block in weight_blocks:
            found.append(_candidates(matrix, block, n_weights, slack))
            n_found += found[-1].shape[1]
            if n_found > _MOST_CANDIDATES:
                raise InputError(
                    f"Over {_MOST_CANDIDATES:,} pairs are candidates, since the expert's choices "
                    "say almost nothing about most weights. Use fewer features."
                )
            advance("blocks")
        pairs = np.hstack(found)
        # Rows thin the candidates, until it is cheaper to check each by its own column.
        while row_blocks and pairs.shape[1] > _BLOCK * len(row_blocks):
            for row in matrix.rows(row_blocks.pop()):
                pairs = pairs[:, row[pairs[0]] >= row[pairs[1]] - slack]
            advance("blocks")
    if not (row_blocks and pairs.size):
        return pairs
    units = sp.eye_array(n_weights, format="csc")
    rewards = units[:, pairs[0]] - units[:, pairs[1]]
    least = [
        matrix.times(rewards[:, some]).min(axis=0) for some in _blocks(np.arange(len(pairs.T)))
    ]
    return pairs[:, np.concatenate(least) >= -slack]


def _candidates(matrix: _Matrix, positives: Indices, n_weights: int, slack: float) -> Indices:
    """The pairs that pass the row where each positive entry does the expert most harm."""
    passes = positives[:, None] != np.arange(n_weights)
    if matrix.n_rows:
        columns = matrix.times(sp.eye_array(n_weights, format="csc")[:, positives])
        hardest = matrix.rows(columns.argmin(axis=0))
        passes &= hardest[np.arange(len(positives)), positives, None] >= hardest - slack
    which, negatives = np.nonzero(passes)
    return np.array([positives[which], negatives])


def _blocks(indices: Indices) -> list[Indices]:
    return [indices[begin : begin + _BLOCK] for begin in range(0, len(indices), _BLOCK)]


def _by_planning(model: Model, positive: int, tolerance: float) -> list[int]:
    """The negative entries that go with a positive one."""
    features = model.features
    negatives = np.delete(np.arange(features.n_features), positive)
    payoffs = (features.per_pair[:, [positive]].toarray() - features.per_pair[:, negatives]) / 2
    found = []
    for negative in negatives[_may_explain(model, np.asarray(payoffs), tolerance)].tolist():
        weights = np.zeros(features.n_features)
        weights[[positive, negative]] = 0.5, -0.5
        if _best_deviation(model, weights)[2] <= tolerance:
            found.append(negative)
    return found


def _best_deviation(model: Model, weights: Floats) -> tuple[int, int, float]:
    """The state and the action that beat one of the expert's by most, and by how much."""
    try:
        plan = model.mdp.plan(model.features.reward(weights))
    except InputError:  # at a discount of 1, a loop pays for ever
        return -1, -1, np.inf
    losses = np.where(model.expert.policy > 0, plan.values[:, None] - plan.q_values, -np.inf)
    state = int(losses.max(axis=1).argmax())
    return state, int(plan.actions[state]), float(losses.max())


def _may_explain(model: Model, payoffs: Floats, tolerance: float) -> Mask:
    """Value iteration on all columns at once, dropping each when its error bound convicts it."""
    mdp, n_rewards = model.mdp, payoffs.shape[1]
    blocks, used = Blocks(mdp.pair_state), np.flatnonzero(model.expert.counts)
    active, alive = ~mdp.is_terminal, np.arange(n_rewards)
    values = np.zeros((mdp.n_states, n_rewards))
    for _ in range(_MOST_SWEEPS if mdp.discount < 1 else 0):
        q = bellman.q_values(mdp, payoffs, values)
        change = -values
        values[active] = np.maximum.reduceat(q, blocks.starts)
        change += values
        high, low = change.max(axis=0), change.min(axis=0)
        if mdp.ending.nnz:
            high, low = np.maximum(high, 0), np.minimum(low, 0)
        error = (high - low) * mdp.discount / (1 - mdp.discount)
        stays = (values[mdp.pair_state[used]] - q[used]).max(axis=0) <= error + 2 * tolerance
        alive, values, payoffs = alive[stays], values[:, stays], payoffs[:, stays]
        if error[stays].max(initial=0.0) <= 1e-5:
            break
    return np.isin(np.arange(n_rewards), alive)
