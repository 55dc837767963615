"""Feature expectations of trajectories that were cut off.

A run of T steps lacks ``discount^T`` of its discounted mass, so its feature sums are those of no
policy. Each run is therefore continued from where it stopped, as the expert was seen to go on
from there, which makes its sums comparable with a policy's.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from irl_cvx.mdp.arrays import Floats, Mask, Sparse, row_sums, scale_rows
from irl_cvx.mdp.features import Features
from irl_cvx.mdp.graph import steps_from
from irl_cvx.mdp.linear import BellmanSystem
from irl_cvx.mdp.policies import normalise, state_totals
from irl_cvx.mdp.process import MDP
from irl_cvx.mdp.trajectories import Trajectories


@dataclass(frozen=True, eq=False)
class Continued:
    """An expert's feature expectations, and how much of them was not seen.

    Attributes
    ----------
    mu : ndarray, shape (k,)
    missing : float
        The share of the discounted mass that lies beyond the trajectories' last steps.
    guessed : float
        The share that lies in states where the expert was never seen to go on.
    """

    mu: Floats
    missing: float = 0.0
    guessed: float = 0.0


def continued(steps: Trajectories, features: Features) -> Continued:
    """The mean of the trajectories' feature sums, each with its expected remainder."""
    mdp, mu = features.mdp, steps.feature_expectations(features)
    weights = mdp.discount**steps.times / len(steps)
    standing, entering, arriving = _loose_ends(mdp, steps, weights[steps.is_last])
    if features.on_states:  # the state in which a run stands has been paid already
        mu = mu + (arriving - standing) @ features.matrix
    if not (standing + entering).any():
        return Continued(mu)

    counts = steps.counts(mdp)
    policy = normalise(mdp, counts + (state_totals(mdp, counts) == 0)[mdp.pair_state])
    goes_on, ends, is_known = _onward_moves(mdp, steps, counts, policy)
    if mdp.discount == 1:  # what was seen may go round in a circle, which has no finite sum
        can_stop = np.isfinite(steps_from(goes_on.T, row_sums(goes_on) < 1 - 1e-9))
        goes_on, is_known = scale_rows(goes_on, can_stop), is_known & can_stop
    system = BellmanSystem(goes_on, mdp.discount, iterative=mdp.has_table and mdp.fills_in)
    visits = system.solve(standing + entering, transpose=True)
    if features.on_states:
        mu = mu + (visits + mdp.discount * (visits @ ends)) @ features.matrix
    else:
        mu = mu + (visits[mdp.pair_state] * policy) @ features.matrix

    seen = weights.sum()
    is_dead_end = ~is_known & (row_sums(goes_on + ends) == 0)
    lost = visits[is_dead_end].sum() * (seen if mdp.discount == 1 else 1 / (1 - mdp.discount) - 1)
    missing = visits.sum() - standing.sum() + lost
    guessed = min(visits[~is_known].sum() + lost, missing)
    return Continued(mu, missing / (seen + missing), guessed / (seen + missing))


def _endings(mdp: MDP, steps: Trajectories) -> Mask:
    """Which runs ended. Without a table, so did those that stop in a state that was never left."""
    if mdp.has_table:
        return steps.endings(mdp)
    was_left = np.bincount(steps.states[~steps.is_last], minlength=mdp.n_states) > 0
    may_go_on = was_left[steps.states] | (steps.actions >= 0)
    return np.asarray(steps.endings(mdp) | ~may_go_on[steps.is_last])


def _loose_ends(mdp: MDP, steps: Trajectories, weights: Floats) -> tuple[Any, Any, Any]:
    """By state, the discounted mass of runs that stand there, enter it next, or end there next."""
    state, action = steps.states[steps.is_last], steps.actions[steps.is_last]
    is_open, size = ~_endings(mdp, steps), mdp.n_states
    if not mdp.has_table:  # nothing says where a last action leads
        return np.bincount(state, weights * is_open, size), np.zeros(size), np.zeros(size)
    pair = mdp.pair_index(state, action)
    chance = np.where(pair >= 0, row_sums(mdp.ending)[pair], 0.0)
    # A limit on the steps cuts many runs at one length, or cuts some where they cannot end. Any
    # other run whose last action can end the episode is taken to have ended.
    is_longest = steps.lengths == steps.lengths.max()
    is_at_limit = is_longest & (is_longest.mean() > 0.1 or not chance[is_longest].all())
    has_ended = (chance > 0) & ~(is_open & is_at_limit)
    is_counted = (pair < 0) | (np.diff(mdp.continuing.indptr)[pair] == 0)
    onward = mdp.discount * weights * ~is_counted
    going = onward * (is_open & ~has_ended)
    closing = going + onward * has_ended / np.where(has_ended, chance, 1.0)
    return (
        np.bincount(state, weights * (is_open & (pair < 0)), size),
        np.bincount(pair.clip(0), going, mdp.n_pairs) @ mdp.continuing,
        np.bincount(pair.clip(0), closing, mdp.n_pairs) @ mdp.ending,
    )


def _onward_moves(
    mdp: MDP, steps: Trajectories, counts: Floats, policy: Floats
) -> tuple[Sparse, Sparse, Mask]:
    """From state to state: the moves that go on, those that end, and where they were seen.

    Where the expert was not seen it chooses at random, or without a table it stops.
    """
    size = mdp.n_states
    modelled = [sp.csr_array((size, size))] * 2
    if mdp.has_table:
        modelled = [mdp.by_state(policy) @ moves for moves in (mdp.continuing, mdp.ending)]
        if counts.any():
            return modelled[0], modelled[1], state_totals(mdp, counts) > 0
    at = np.flatnonzero(~steps.is_last)
    source, target = steps.states[at], steps.states[at + 1]
    closes = np.isin(at + 1, np.flatnonzero(steps.is_last)[_endings(mdp, steps)])
    n_left = np.bincount(source, minlength=size)
    goes_on, ends = (
        sp.csr_array((1 / n_left[source[part]], (source[part], target[part])), (size, size))
        + scale_rows(elsewhere, n_left == 0)
        for part, elsewhere in zip((~closes, closes), modelled, strict=True)
    )
    return goes_on, ends, n_left > 0
