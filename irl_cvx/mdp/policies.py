"""Reading a policy, and the Markov chain that it makes of an MDP.

Inside the library a policy is a probability per pair.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from irl_cvx.errors import InputError
from irl_cvx.mdp import bellman
from irl_cvx.mdp.alignment import aligned, is_by_pair, is_labelled
from irl_cvx.mdp.arrays import (
    Floats,
    Indices,
    as_floats,
    as_indices,
    first,
    objects,
    require_probabilities,
    sums_to_one,
)
from irl_cvx.mdp.blocks import Blocks
from irl_cvx.mdp.dynamics import Dynamics
from irl_cvx.mdp.linear import BellmanSystem

_ROUNDING = 2e-3  # a third may be written 0.333 or 0.334


class Chain:
    """An MDP under one policy: ``V = r + discount * P V``.

    Attributes
    ----------
    probabilities : ndarray, shape (n_pairs,)
        The policy.
    transitions : csr_array, shape (S, S)
        P, without the moves that end an episode.
    system : BellmanSystem
    """

    def __init__(self, mdp: Dynamics, probabilities: Floats, discount: float | None = None) -> None:
        discount = mdp.discount if discount is None else discount
        if discount == 1:
            require_ending(mdp, probabilities, "under this policy")
        self._mdp = mdp
        self.probabilities = probabilities
        self._average = mdp.by_state(probabilities)
        self.transitions = self._average @ mdp.continuing
        branches = self.transitions.nnz > 1.5 * mdp.n_states
        self.system = BellmanSystem(self.transitions, discount, iterative=branches and mdp.fills_in)

    def values(self, per_pair: Any, terminal_values: Any = None) -> Floats:
        """Values for payoffs as `MDP.payoffs` gives them, or for each column of two matrices."""
        expected = self._average @ per_pair
        return self.system.solve(
            expected if terminal_values is None else expected + terminal_values
        )

    def advantages(self, per_pair: Any) -> Floats:
        """``Q(s, a) - V(s)`` for each pair, from payoffs as for `values`."""
        return bellman.advantages(self._mdp, per_pair, self.values(per_pair))

    def advantages_by_time(self, per_pair: Any) -> Iterator[tuple[int, Floats]]:
        """`advantages` as the only block of a process without time."""
        yield 0, self.advantages(per_pair)

    def transposed(self, shares: Floats) -> Floats:
        """The row y with ``y @ payoffs == shares @ advantages(payoffs)``."""
        mdp = self._mdp
        source = mdp.discount * (shares @ mdp.continuing) - state_totals(mdp, shares)
        return (
            shares + self.system.solve(source, transpose=True)[mdp.pair_state] * self.probabilities
        )

    def occupancy(self, start: Floats) -> Floats:
        """Discounted visits to each pair, from a distribution of first states."""
        visits = np.maximum(self.system.solve(start, transpose=True), 0.0)
        return np.asarray(visits[self._mdp.pair_state] * self.probabilities)


def are_even(mdp: Dynamics, shares: Floats) -> bool:
    """Whether a policy gives equal chances to the actions that it takes in each state."""
    blocks = Blocks(mdp.pair_state)
    return bool(((blocks.repeat(blocks.maximum(shares)) - shares)[shares > 0] <= _ROUNDING).all())


def read_policy(mdp: Dynamics, policy: Any) -> Floats:
    """Probabilities per pair from actions (S,) or probabilities (S, A); 0 where unknown."""
    if mdp.owns(policy):
        return normalise(mdp, policy.entries)
    table = as_floats(_without_labels(mdp, policy), "The policy")
    if table.shape == (mdp.n_states,):
        return _from_actions(mdp, as_indices(np.where(mdp.is_terminal, -1, table), "The policy"))
    if table.shape != (mdp.n_states, mdp.n_actions):
        raise InputError(
            f"A policy is an action per state, of shape ({mdp.n_states},), or probabilities of "
            f"shape ({mdp.n_states}, {mdp.n_actions}), but this has shape {table.shape}. For "
            "trajectories, use Expert.from_trajectories."
        )
    per_pair = read_pair_table(mdp, table, "probability")
    totals = state_totals(mdp, per_pair)
    n_used = state_totals(mdp, per_pair > 0)
    broken = (n_used > 0) & ~sums_to_one(totals, n_used)
    if broken.any():
        state = first(broken)
        raise InputError(
            f"The policy's probabilities in {mdp.state_labels.describe(state)} sum to "
            f"{totals[state]:.6g}. They must sum to 1, or all be 0 where the action is unknown."
        )
    return normalise(mdp, per_pair)


def _without_labels(mdp: Dynamics, policy: Any) -> Any:
    """Put a policy in the MDP's order, and turn action labels into indices."""
    states, actions, is_pandas = mdp.state_labels, mdp.action_labels, is_labelled(policy)
    if is_pandas and (policy.ndim == 2 or is_by_pair(policy, states)):
        return aligned(policy, "the policy", states, actions, fill=0.0)
    if is_pandas:
        policy = policy.astype(object).where(policy.notna(), None)
        policy = aligned(policy, "the policy", states, fill=np.array(None))
    is_object_vector = getattr(policy, "ndim", None) == 1 and policy.dtype.kind in "OU"
    entries = objects(policy if is_object_vector or isinstance(policy, list | tuple) else ())
    kinds = set(map(type, entries))
    holds_labels = (
        (is_pandas and actions.has_integers)
        or any(issubclass(kind, str) for kind in kinds)
        or (tuple in kinds and (actions.find(entries) >= 0).any())
    )
    if not (holds_labels or type(None) in kinds):
        return policy
    if len(entries) != mdp.n_states:  # the caller reports the length
        return np.zeros(len(entries))
    known = np.array([entry is not None for entry in entries]) & ~mdp.is_terminal
    if holds_labels:
        known &= (entries != -1) | (-1 in actions)
        entries[known] = actions.positions(entries[known])
    return np.where(known, entries, -1)


def _from_actions(mdp: Dynamics, actions: Indices) -> Floats:
    states = np.flatnonzero(actions != -1)
    pairs = mdp.pair_index(states, actions[states])
    if (pairs < 0).any():
        state = states[first(pairs < 0)]
        raise InputError(f"The policy takes {unusable_action(mdp, state, actions[state])}.")
    return choosing(mdp, pairs)


def unusable_action(mdp: Dynamics, state: Any, action: Any) -> str:
    """Say what is wrong with an action that a state does not offer."""
    where = mdp.state_labels.describe(state)
    if 0 <= action < mdp.n_actions:
        return f"{mdp.action_labels.describe(action)} in {where}, where it is unavailable"
    return f"action {action} in {where}, but actions run from 0 to {mdp.n_actions - 1}"


def read_pair_table(mdp: Dynamics, table: Floats, what: str) -> Floats:
    """The pairs' entries of an (S, A) table of probabilities or counts."""
    table = np.where(mdp.is_terminal[:, None], 0.0, table)
    require_probabilities(
        table.ravel(),
        lambda entry: (
            f"The {what} of {mdp.action_labels.describe(entry % mdp.n_actions)} in "
            f"{mdp.state_labels.describe(entry // mdp.n_actions)}"
        ),
    )
    stray = np.argwhere((table > 0) & ~mdp.available)
    if len(stray):
        raise InputError(f"A positive {what} is given to {unusable_action(mdp, *stray[0])}.")
    return table[mdp.pair_state, mdp.pair_action]


def complete_policy(mdp: Dynamics, policy: Any) -> Floats:
    """As `read_policy`, for a policy that must act in every state that is not terminal."""
    probabilities = read_policy(mdp, policy)
    missing = (state_totals(mdp, probabilities) == 0) & ~mdp.is_terminal
    if missing.any():
        state = mdp.state_labels.describe(first(missing))
        raise InputError(f"The policy has no action in {state}, which is not terminal.")
    return probabilities


def choosing(mdp: Dynamics, pairs: Indices) -> Floats:
    """The policy that takes exactly these pairs."""
    return np.bincount(pairs, minlength=mdp.n_pairs).astype(float)


def state_totals(mdp: Dynamics, per_pair: Any) -> Floats:
    return np.asarray(np.bincount(mdp.pair_state, per_pair, mdp.n_states), dtype=float)


def normalise(mdp: Dynamics, per_pair: Floats) -> Floats:
    """Scale each state's entries to sum to 1, leaving states without any at 0."""
    totals = state_totals(mdp, per_pair)
    return np.asarray(per_pair / np.where(totals > 0, totals, 1.0)[mdp.pair_state])


def require_ending(mdp: Dynamics, per_pair: Any, how: str) -> None:
    """Raise `InputError` unless the pairs with a positive entry lead every state to an end."""
    if reason := mdp.why_endless(per_pair, how):
        raise InputError(reason)
