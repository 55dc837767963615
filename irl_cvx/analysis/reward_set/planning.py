"""Planning for many weights at once."""

from contextlib import suppress

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import splu

from irl_cvx.errors import InputError
from irl_cvx.mdp import bellman
from irl_cvx.mdp.arrays import Floats, Indices, Mask
from irl_cvx.mdp.features import Features
from irl_cvx.mdp.process import MDP
from irl_cvx.modeling.expert_part import ExpertPart
from irl_cvx.modeling.part import Part

_ROUNDING = 1e-10
_SWEEPS = 12
_MOST_EVALUATIONS = 20
_PAIRS_PER_BATCH = 50_000
_MOST_STATES_TO_BATCH = 2000


def losses(features: Features, weights: Floats) -> Floats:
    """``V(s) - Q(s, a)`` as a share of the spread of Q, of shape (n_pairs, n), for weights (n, k).

    A column is infinite if its reward has no best policy.
    """
    mdp = features.mdp
    size = max(_PAIRS_PER_BATCH // mdp.n_pairs, 1)
    batches = (weights[at : at + size] for at in range(0, len(weights), size))
    return np.hstack([_losses(features, batch) for batch in batches])


def shortfalls(part: Part, weights: Floats) -> Floats:
    """For each row of weights, how far a part's evidence is from optimal; 0 within rounding."""
    if type(part) is ExpertPart:
        worst = losses(part.features, weights)[part.expert.counts > 0].max(axis=0)
    else:
        checks = (part.check(w, _ROUNDING, needs_policy=False)[1].violation for w in weights)
        scales = [part.scale_of(w) or 1.0 for w in weights]
        worst = np.array([np.inf if check is None else check for check in checks]) / scales
    return np.asarray(np.maximum(worst - 10 * _ROUNDING, 0.0))


def _losses(features: Features, weights: Floats) -> Floats:
    mdp, payoffs = features.mdp, features.per_pair @ weights.T
    slots = mdp.spread(np.arange(mdp.n_pairs), fill=-1).astype(np.intp)
    # One of a state's pairs stands in for the actions that it lacks.
    slots = np.where(slots >= 0, slots, slots.max(axis=1, keepdims=True))
    q, waiting = np.zeros_like(payoffs), np.arange(len(weights))
    is_small = mdp.n_states <= _MOST_STATES_TO_BATCH and not mdp.fills_in
    for _ in range(_MOST_EVALUATIONS if mdp.discount < 1 and is_small else 0):
        if len(waiting):
            q[:, waiting], is_settled = _improved(mdp, slots, payoffs[:, waiting], q[:, waiting])
            waiting = waiting[~is_settled]
    for at in waiting:
        q[:, at] = np.nan
        with suppress(InputError):  # at a discount of 1, a loop may pay for ever
            plan = mdp.plan(features.reward(weights[at]))
            q[:, at] = plan.q_values[mdp.pair_state, mdp.pair_action]
    spread = np.maximum(np.ptp(q, axis=0), 1e-3 * np.abs(q).max(axis=0))
    shares = (q[slots].max(axis=1)[mdp.pair_state] - q) / np.where(spread > 0, spread, 1.0)
    return np.asarray(np.nan_to_num(shares, nan=np.inf))


def _improved(mdp: MDP, slots: Indices, payoffs: Floats, q: Floats) -> tuple[Floats, Mask]:
    """Some sweeps, then the exact Q of each column's greedy policy, and whether that is optimal."""
    n, acts = payoffs.shape[1], ~mdp.is_terminal[:, None]
    for _ in range(_SWEEPS):
        q = bellman.q_values(mdp, payoffs, acts * q[slots.T].max(axis=0))
    choice = np.take_along_axis(slots, q[slots].argmax(axis=1), axis=1)
    # The policies' chains lie side by side in one matrix, so that one call solves them all.
    moves = mdp.continuing[choice.T.ravel()]
    row = np.repeat(np.arange(moves.shape[0]), np.diff(moves.indptr))
    entries = mdp.discount * moves.data * acts[row % mdp.n_states, 0]
    columns, size = moves.indices + row - row % mdp.n_states, moves.shape[0]
    system = sp.eye_array(size) - sp.csr_array((entries, columns, moves.indptr), (size, size))
    paid = acts * np.take_along_axis(payoffs, choice, axis=0)
    factor = splu(system.T, "MMD_AT_PLUS_A", diag_pivot_thresh=0, panel_size=1, relax=1)
    values = factor.solve(paid.T.ravel(), "T").reshape(n, -1).T
    q = bellman.q_values(mdp, payoffs, values)
    gain = (acts * q[slots].max(axis=1) - values).max(axis=0)
    return q, gain <= 1e-13 * np.abs(q).max(axis=0)
