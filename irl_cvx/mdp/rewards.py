"""Turning the forms in which people write a reward into one per state, or one per pair."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.sparse as sp

from irl_cvx.errors import InputError
from irl_cvx.mdp.alignment import aligned
from irl_cvx.mdp.arrays import Floats, as_floats, entry_rows
from irl_cvx.mdp.dynamics import Dynamics


def read_reward(mdp: Dynamics, reward: Any) -> Floats:
    """The reward with shape (S,) or (S, A). Its entries may not be finite."""
    n_states, n_actions = mdp.n_states, mdp.n_actions
    table = aligned(reward, "reward", mdp.state_labels, mdp.action_labels)
    table = table if sp.issparse(table) else as_floats(table, "reward")
    if table.shape == (n_states, n_actions):
        return as_floats(table, "reward")
    if table.shape in ((n_states,), (n_states, 1), (1, n_states)):
        return as_floats(table, "reward").ravel()
    if table.shape != (n_states, n_actions, n_states):
        raise InputError(
            f"reward must have shape ({n_states},) or ({n_states}, {n_actions}), or "
            f"({n_states}, {n_actions}, {n_states}) on transitions, not {table.shape}."
        )
    rows = table.reshape((-1, n_states))
    rows = sp.csr_array(rows) if sp.issparse(rows) else rows

    def paid(state: Any, action: Any, next_state: Any) -> Any:
        return rows[state * n_actions + action, next_state]

    return mdp.spread(mean_over_next_states(mdp, paid, "reward")[:, 0])


def mean_over_next_states(mdp: Dynamics, function: Any, what: str) -> Floats:
    """The mean of ``function(state, action, next_state)``, with a row per pair."""
    moves = sp.csr_array(mdp.continuing + mdp.ending)
    rows = entry_rows(moves)
    values = as_floats(function(mdp.pair_state[rows], mdp.pair_action[rows], moves.indices), what)
    if values.shape[:1] != rows.shape:
        raise InputError(
            f"{what} is called with arrays of {len(rows)} states, actions and next states, and "
            f"must return as many values, not shape {values.shape}."
        )
    weighted = values.reshape(len(rows), -1) * moves.data[:, None]
    return np.add.reduceat(weighted, moves.indptr[:-1])
